"""Every macro that fatwood supplies must expand alike under the standard preprocessor and MSVC's traditional one.

clang-cl imitates only a part of the traditional preprocessor, so `expand` models what Microsoft documents: an argument
that is passed on to another macro stays one argument, commas and all, and a comma before an empty `__VA_ARGS__` is
dropped. An argument's own macros are expanded as text, which splits such an argument again.
"""

import ast
import re
from pathlib import Path

import pytest

import fatwood
from fatwood.repair.language import vector_atomics
from fatwood.repair.torch import old_macros, th_names

_TOKEN = re.compile(r'"[^"]*"|\w+|\.\.\.|\S')
_DEFINITION = re.compile(r"#define (\w+)\(([^)]*)\) (.*)")
_PACKED_COMMA = "\0"


def expand(text, directives, is_traditional):
    macros = {
        name: (parameters.replace("...", "__VA_ARGS__").replace(" ", "").split(","), _TOKEN.findall(body))
        for name, parameters, body in _DEFINITION.findall("\n".join(directives))
    }

    def scan(tokens):
        result, rest = [], list(tokens)
        while rest:
            name = rest.pop(0)
            if name not in macros or rest[:1] != ["("]:
                result.append(name)
                continue
            parameters, body = macros[name]
            values = dict(zip(parameters, _take_arguments(rest, parameters), strict=True))
            replaced = []
            for token in body:
                value = [token]
                if token in values:
                    value = scan(["," if part == _PACKED_COMMA else part for part in values[token]])
                    if is_traditional:
                        value = _packed(value)
                        if token == "__VA_ARGS__" and not value and replaced[-1:] == [","]:
                            replaced.pop()
                replaced += value
            rest[:0] = replaced
        return result

    return "".join(scan(_TOKEN.findall(text))).replace(_PACKED_COMMA, ",")


def _packed(tokens):
    return [_PACKED_COMMA if token == "," else token for token in tokens]


def _take_arguments(tokens, parameters):
    """Remove a call's parentheses from the tokens, and return an argument for each parameter."""
    arguments, depth = [[]], 1
    tokens.pop(0)
    while depth := depth + {"(": 1, ")": -1}.get(token := tokens.pop(0), 0):
        if token == "," and depth == 1 and parameters[len(arguments) - 1] != "__VA_ARGS__":
            arguments.append([])
        else:
            arguments[-1].append(token)
    return arguments + [[]] * (len(parameters) - len(arguments))


def test_the_model_keeps_forwarded_arguments_together_as_microsoft_documents():
    directives = ["#define PAIR(first, ...) [first][__VA_ARGS__]", "#define FORWARD(...) PAIR(__VA_ARGS__)"]
    assert expand("FORWARD(1, 2)", directives, is_traditional=False) == "[1][2]"
    assert expand("FORWARD(1, 2)", directives, is_traditional=True) == "[1,2][]"
    assert expand("F(1)", ["#define F(a, ...) f(a, __VA_ARGS__)"], is_traditional=True) == "f(1)"


SUPPLIED = {
    **{name: old_macros.definitions(name) for name in sorted(old_macros.NAMES)},
    **{shim.name: shim.pieces[-1:] for shim in th_names.SHIMS if "__VA_ARGS__" in shim.pieces[-1]},
    "compat_atomicAdd": vector_atomics._ROUTING.splitlines()[-1:],
}


@pytest.mark.parametrize("name", SUPPLIED)
def test_each_argument_reaches_the_same_parameter_under_both_preprocessors(name):
    called = set(re.findall(r"\b([A-Z][A-Z0-9_]+)\(", SUPPLIED[name][-1].partition(") ")[2]))
    torchs = [f"#define {macro}(a, b, c, ...) [a][b][c][__VA_ARGS__]" for macro in called]
    directives, call = [*torchs, *SUPPLIED[name]], f'{name}(x > f(1, 2), 3, "message", x)'
    assert expand(call, directives, is_traditional=True) == expand(call, directives, is_traditional=False)


def test_no_other_generated_text_passes_variable_arguments_to_a_call():
    """A new macro of that kind belongs in SUPPLIED."""
    forwarding = {
        path.name
        for path in Path(fatwood.__file__).parent.rglob("*.py")
        if "__VA_" in (text := path.read_text("utf-8"))
        for node in ast.walk(ast.parse(text))
        if isinstance(node, ast.Constant) and re.search(r"(?<!\\s\*)__VA_ARGS__\s*[,)]|__VA_OPT__", str(node.value))
    }
    assert forwarding == {"old_macros.py", "th_names.py", "vector_atomics.py"}
