"""Makes a program from a seed, and the files of one library from several programs.

Consecutive seeds form a batch, which shares a language, flags and a source file. A program depends on its seed alone,
so it is the same in a batch and by itself.
"""

from __future__ import annotations

import random
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field

from generator import placement
from generator.expansion import Expansion
from generator.families import FAMILIES
from generator.fragment import Fragment, Weight

BATCH_SIZE = 4
_ALWAYS_INCLUDED = ("c10/macros/Macros.h", "cstdint", "type_traits")  # A torch header turns the fast path on.
_RARE_SHARE = 0.2


@dataclass(frozen=True)
class Settings:
    """This record holds the language and the flags that the programs of a batch share."""

    cuda: bool
    standard: int  # 0 leaves the choice to torch.
    weight: Weight
    flags: tuple[str, ...]  # Both compilers get these flags.
    nvcc_flags: tuple[str, ...]


@dataclass
class Program:
    """A program is the code of up to three fragments, with probes: exported functions that give the values to compare."""

    seed: int
    settings: Settings
    fragments: list[str] = field(default_factory=list)
    includes: list[str] = field(default_factory=list)
    code: list[str] = field(default_factory=list)
    other_file: list[str] = field(default_factory=list)
    headers: dict[str, str] = field(default_factory=dict)
    host_probes: list[str] = field(default_factory=list)  # Each of these names a `double NAME()`.
    device_probes: list[str] = field(default_factory=list)  # Each of these names a `void NAME(double* out)`.


def settings_of(seed: int) -> Settings:
    rng = random.Random(f"batch {seed // BATCH_SIZE}")
    (weight,) = rng.choices(list(Weight), (80, 14, 6))
    cuda = rng.random() < (0.3 if weight == Weight.TENSOR else 0.8)
    standard = rng.choice((0, 17, 20) if weight == Weight.LIGHT else (0, 20))
    flags = [*rng.choice(((), (), ("-O2",), ("-O3",)))]
    if standard:
        flags.append(f"-std=c++{standard}")
    if weight == Weight.LIGHT and rng.random() < 0.05:  # Such a program calls nothing of torch's.
        flags.append("-D_GLIBCXX_USE_CXX11_ABI=0")
    nvcc_flags = rng.choice(((), (), (), ("--use_fast_math",), ("-lineinfo",), ("--maxrregcount=64",)))
    return Settings(cuda, standard, weight, tuple(flags), nvcc_flags)


def generate(seed: int) -> Program:
    rng, program = random.Random(f"program {seed}"), Program(seed, settings_of(seed))
    for index, fragment in enumerate(_choose(rng, program)):
        _add(program, fragment, rng, f"p{seed}{'abc'[index]}")
    return program


def _fits(fragment: Fragment, program: Program) -> bool:
    """Return whether a program may use a fragment. An exclusive fragment fits only one seed of each batch."""
    settings = program.settings
    if fragment.is_exclusive and zlib.crc32(fragment.name.encode()) % BATCH_SIZE != program.seed % BATCH_SIZE:
        return False
    if fragment.weight > settings.weight or (fragment.needs_cuda and not settings.cuda):
        return False
    return fragment.standard in (0, settings.standard)


def _choose(rng: random.Random, program: Program) -> list[Fragment]:
    """Choose a program's fragments. The first is as heavy as the batch allows, so that no header is compiled in vain."""
    allows_rare = rng.random() < _RARE_SHARE
    fitting = [item for family in FAMILIES.values() for item in family if _fits(item, program)]
    fitting = [item for item in fitting if allows_rare or not item.is_rare]
    first = rng.choice([item for item in fitting if item.weight == program.settings.weight])
    return [first, *rng.sample([item for item in fitting if item is not first], rng.randrange(3))]


def _add(program: Program, fragment: Fragment, rng: random.Random, tag: str) -> None:
    """Fill in a fragment, place it at random, and append it and its probes to the program."""
    namespace = "" if fragment.is_global else placement.choose_namespace(rng, tag)
    expand = Expansion(rng, tag, program.settings.cuda, f"{namespace}::" if namespace else "")
    code = placement.in_namespace(placement.in_macro(rng, expand(fragment.code), tag), namespace)
    code, headers = placement.in_header(rng, f"{code}\n{expand(fragment.outside)}", tag)
    program.fragments.append(fragment.name)
    program.includes += fragment.includes
    program.headers |= headers | {expand(name): expand(text) + "\n" for name, text in fragment.headers.items()}
    if fragment.other_file:
        program.other_file.append(expand(fragment.other_file))
    probes = "\n".join(_probes(program, fragment, rng, expand, tag))
    if namespace and rng.random() < 0.3:
        probes = f"namespace user_{tag} {{\nusing namespace {namespace};\n{probes}\n}}"
    else:
        probes = placement.in_namespace(probes, namespace)
    program.code += [f"// Seed {program.seed}: {fragment.name}", code, probes, ""]


def _probes(program: Program, fragment: Fragment, rng: random.Random, expand: Expansion, tag: str) -> list[str]:
    """Return the code of a fragment's probes, and record their names in the program."""
    lines = []
    for index, value in enumerate(filter(None, (fragment.both, fragment.host))):
        program.host_probes.append(f"host_{tag}{index}")
        lines.append(f'extern "C" double {program.host_probes[-1]}() {{ return {expand(value)}; }}')
    launch = expand(fragment.launch)
    if program.settings.cuda and (value := fragment.device or fragment.both):
        kernel, launch = map(expand, rng.choice(placement.KERNELS))
        lines.append(kernel.replace("= VALUE", f"= {expand(value)}").replace("return VALUE", f"return {expand(value)}"))
    if launch:
        program.device_probes.append(f"device_{tag}")
        lines.append(f'extern "C" void {program.device_probes[-1]}(double* out) {{\n{launch}\n}}')
    return lines


def files_of(programs: Sequence[Program]) -> tuple[list[str], dict[str, str]]:
    """Return the names of the sources, and every file's text by its name. The programs must be of one batch."""

    def source(includes: Sequence[str], parts: Sequence[str]) -> str:
        return "\n".join([*(f"#include <{name}>" for name in dict.fromkeys(includes)), "", *parts, ""])

    suffix = "cu" if programs[0].settings.cuda else "cpp"
    includes = [*_ALWAYS_INCLUDED, *(name for program in programs for name in program.includes)]
    sources = {f"main.{suffix}": source(includes, [part for program in programs for part in program.code])}
    if parts := [part for program in programs for part in program.other_file]:
        sources[f"other.{suffix}"] = source(_ALWAYS_INCLUDED, parts)
    return list(sources), sources | {name: text for program in programs for name, text in program.headers.items()}
