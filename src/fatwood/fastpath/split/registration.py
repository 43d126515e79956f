"""Registers a fat binary, with its kernels and variables, through the calls that nvcc's own host code makes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from fatwood.binary.object_file import GLOBAL, HIDDEN, LOCAL, WEAK, ObjectFile
from fatwood.fastpath.split.symbols import Kernel, Variable

# The toolkit declares these in crt/host_runtime.h, which only nvcc's generated code can include.
_PROGRAM = """\
struct fatwood_dim3 {{ unsigned x, y, z; }};
extern "C" {{
void** __cudaRegisterFatBinary(const void*);
void __cudaRegisterFatBinaryEnd(void**);
void __cudaUnregisterFatBinary(void**);
void __cudaRegisterFunction(void**, const void*, const char*, const char*, int, void*, void*, void*, void*, void*);
void __cudaRegisterVar(void**, const void*, const char*, const char*, int, __SIZE_TYPE__, int, int);
int __cudaPopCallConfiguration(fatwood_dim3*, fatwood_dim3*, __SIZE_TYPE__*, void**);
int {launch}(const void*, fatwood_dim3, fatwood_dim3, void**, __SIZE_TYPE__, void*);
int atexit(void (*)());

__attribute__((weak, visibility("hidden"))) void fatwood_{launch}(const void* kernel, void** arguments) {{
  fatwood_dim3 grid, block;
  __SIZE_TYPE__ shared;
  void* stream;
  if (__cudaPopCallConfiguration(&grid, &block, &shared, &stream) == 0)
    {launch}(kernel, grid, block, arguments, shared, stream);
}}

extern const char fatwood_fat_binary[] __attribute__((visibility("hidden")));
{declarations}}}
asm(".pushsection .nv_fatbin, \\"a\\"\\n.balign 8\\nfatwood_fat_binary: .incbin \\"{path}\\"\\n.popsection");

static const struct {{ int magic, version; const void *data, *name; }} fatwood_wrapper
    __attribute__((aligned(8), section(".nvFatBinSegment"))) = {{0x466243b1, 1, fatwood_fat_binary, 0}};
static void** fatwood_module;

static void fatwood_unregister() {{ __cudaUnregisterFatBinary(fatwood_module); }}

__attribute__((constructor)) static void fatwood_register() {{
  fatwood_module = __cudaRegisterFatBinary(&fatwood_wrapper);
{registrations}  __cudaRegisterFatBinaryEnd(fatwood_module);
  atexit(fatwood_unregister);
}}
"""


class Registration:
    """This class writes the program that registers a fat binary.

    It also changes the symbols of the host half's object, so that the program can refer to the stubs and shadows.
    """

    def __init__(self, host: ObjectFile, tag: str, has_hidden_kernels: bool) -> None:
        """`tag` is unique to this source among those of its library, and goes into the names of new symbols."""
        self._host = host
        self._tag = tag
        self._has_hidden_kernels = has_hidden_kernels
        self._declarations: list[str] = []

    def program(
        self,
        kernels: Sequence[Kernel],
        variables: Sequence[Variable],
        names: Mapping[str, str],
        fat_binary: str,
        launch: str,
    ) -> str:
        """Return the C++ that embeds the fat binary at the path `fat_binary`, and registers its kernels and variables.

        `names` maps each host symbol to its name in the fat binary, and `launch` names CUDA's launch function.
        """
        lines = []
        for kernel in kernels:
            stub = self._refer_to(kernel.symbol, "void {}()", hide=self._has_hidden_kernels)
            # gcc would make an inline function's static variable one for all the libraries of a process.
            handle, name = self._refer_to(kernel.handle, "const void* {}", hide=True), names[kernel.symbol]
            lines.append(f"  {handle} = (const void*){stub};\n")
            lines.append(
                f'  __cudaRegisterFunction(fatwood_module, {handle}, "{name}", "{name}", -1, 0, 0, 0, 0, 0);\n'
            )
        for variable in variables:
            shadow, name = self._refer_to(variable.symbol, "char {}[]", hide=False), names[variable.symbol]
            space = int(variable.is_constant_memory)
            lines.append(
                f'  __cudaRegisterVar(fatwood_module, {shadow}, "{name}", "{name}", 0, {variable.size}, {space}, 0);\n'
            )
        # The path is read twice: as a string of C++, and then as one of the assembler.
        path = "".join(f"\\\\{byte:03o}" for byte in fat_binary.encode("utf-8", "surrogateescape"))
        return _PROGRAM.format(
            launch=launch, path=path, declarations="".join(self._declarations), registrations="".join(lines)
        )

    def _refer_to(self, name: str, declarator: str, hide: bool) -> str:
        """Declare a symbol of the host half in the program, and return its name there.

        A local symbol gets a second, hidden name in the object. With `hide`, any other symbol is made hidden itself.
        """
        host, index = self._host, self._host.index[name]
        symbol, alias = host.symbols[index], f"fatwood_{self._tag}_{len(self._declarations)}"
        if symbol.binding == LOCAL:
            host.symbols.append(host.named(symbol, alias).bound(GLOBAL)._replace(other=HIDDEN))
        elif hide:
            host.symbols[index] = symbol.bound(GLOBAL if symbol.binding == GLOBAL else WEAK)._replace(other=HIDDEN)
        label = alias if symbol.binding == LOCAL else name
        self._declarations.append(f'extern {declarator.format(alias)} asm("{label}");\n')
        return alias
