"""A hit equals a fresh build, whichever input changed. All of it happens within one process."""

import os
import shutil
import subprocess
import time
from dataclasses import replace
from pathlib import Path

import pytest
from cache.rig import GXX, Checkout, real_target, returning, write
from support import REPOSITORY

from fatwood import toolchain
from fatwood.binary.fatbin import device_code
from fatwood.cache import fingerprint
from fatwood.toolchain import Requirements
from fatwood.util.errors import FatwoodError

pytestmark = pytest.mark.compiler

needs_nvcc = pytest.mark.skipif(not shutil.which("nvcc"), reason="needs an nvcc on PATH")
with_and_without_repairs = pytest.mark.parametrize(
    "source",
    [returning("V", '#include "v.h"', *stale) for stale in ([], ["#if 0", 'void f() { AT_CHECK(1, ""); }', "#endif"])],
    ids=["as-it-is", "from-edited-copies"],
)
KERNEL = "__global__ void kernel(int* out) { *out = 7; }"


@pytest.fixture(autouse=True)
def stamps_settle_at_once(monkeypatch):
    """Else every file would be too young for its stamp to be trusted, and the stamps would go untested."""
    monkeypatch.setattr(fingerprint, "_SETTLING_NS", 20_000_000)


def warm(checkout):
    time.sleep(0.03)
    first = checkout.build()
    assert (first.value, first.hit) == (1, False)
    assert checkout.build().hit
    return first


@pytest.fixture
def check(checkout, cache):
    """Warms the cache, lets the test change something, and compares what comes then with a build from nothing."""

    class Check:
        def __enter__(self):
            warm(checkout)

        def __exit__(self, error, *_):
            if not error:
                after = checkout.build()
                assert (after.value, after.hit) == (2, False)
                assert checkout.build().hit
                shutil.rmtree(cache / "builds-v1")
                assert checkout.build().result.digest == after.result.digest

    return Check()


def rewrite_keeping_size_and_date(path, old, new):
    before = path.stat()
    path.write_bytes(path.read_bytes().replace(old, new))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (path.stat().st_size, path.stat().st_ino) == (before.st_size, before.st_ino)


def relink(link, target):
    link.unlink(missing_ok=True)
    link.symlink_to(target)


def archive(path, number):
    write(path.parent, {"part.cpp": f"int part() {{ return {number}; }}"})
    subprocess.run(f"{GXX} -fPIC -c part.cpp && ar rcsD {path.name} part.o", shell=True, cwd=path.parent, check=True)


def script(path, text):
    write(path.parent, {path.name: f"#!/bin/sh\n{text}\n"})
    path.chmod(0o755)


def test_source(checkout, check):
    with check:
        checkout.write({"m.cpp": returning(2)})


def test_nested_header(checkout, check):
    checkout.write({"v.h": '#include "deep/er.h"', "deep/er.h": '#include "../last.h"', "last.h": "#define V 1"})
    with check:
        checkout.write({"last.h": "#define V 2"})


def test_header_with_the_same_size_and_date(checkout, check):
    with check:
        rewrite_keeping_size_and_date(checkout.folder / "v.h", b"1", b"2")


def test_header_on_a_file_system_whose_ctime_is_its_mtime(checkout, check, monkeypatch):
    def stat(path, real=os.stat, **options):
        status = real(path, **options)
        if not str(path).endswith("v.h"):
            return status
        times = {"st_atime_ns": 0, "st_mtime_ns": status.st_mtime_ns, "st_ctime_ns": status.st_mtime_ns}
        return os.stat_result(status, times)

    monkeypatch.setattr(os, "stat", stat)
    monkeypatch.setattr(fingerprint, "_file_system", lambda device: "fuse.sshfs")
    with check:
        rewrite_keeping_size_and_date(checkout.folder / "v.h", b"1", b"2")


def test_system_header(checkout, check, tmp_path, monkeypatch):
    write(tmp_path, {"system/s.h": "#define V 1"})
    checkout.write({"v.h": "#include <s.h>"})
    monkeypatch.setenv("CPLUS_INCLUDE_PATH", str(tmp_path / "system"))
    with check:
        rewrite_keeping_size_and_date(tmp_path / "system/s.h", b"1", b"2")


@pytest.mark.parametrize(
    ("include", "new"),
    [
        ("#include <sub/x.h>", "first/sub/x.h"),
        ("#include <sub/x.h>", "not-yet/sub/x.h"),
        ('#include "sub/x.h"', "sub/x.h"),
        ('#define NAME "sub/x.h"\n#include NAME', "sub/x.h"),
        ("#include <stddef.h>\n#ifndef V\n#define V 1\n#endif", "first/stddef.h"),
        ('#if __has_include("optional.h")\n#define V 2\n#else\n#define V 1\n#endif', "first/optional.h"),
    ],
)
@with_and_without_repairs
def test_new_header_that_is_found_first(checkout, check, include, new, source):
    checkout.write({"m.cpp": source})
    checkout.write({"v.h": include, "first/other.h": "", "last/sub/x.h": "#define V 1"})
    checkout.flags = ["-I@/not-yet", "-I@/first", "-I@/last"]
    with check:
        checkout.write({new: "#define V 2"})


def test_header_that_is_gone(checkout):
    warm(checkout)
    (checkout.folder / "v.h").unlink()
    with pytest.raises(FatwoodError, match=r"v\.h"):
        checkout.build()


@with_and_without_repairs
@pytest.mark.parametrize(("link", "targets"), [("inc/x.h", "../{}/x.h"), ("inc", "{}")], ids=["file", "folder"])
def test_header_behind_a_link(checkout, check, link, targets, source):
    checkout.write({"v.h": "#include <x.h>", "one/x.h": "#define V 1", "two/x.h": "#define V 2"})
    checkout.write({"m.cpp": source})
    checkout.flags = ["-isystem", "@/inc"]
    (checkout.folder / link).parent.mkdir(exist_ok=True)
    relink(checkout.folder / link, targets.format("one"))
    with check:
        relink(checkout.folder / link, targets.format("two"))


def test_link_that_led_nowhere(checkout, check):
    checkout.write({"v.h": "#include <x.h>", "last/x.h": "#define V 1", "first/other.h": ""})
    checkout.flags = ["-I@/first", "-I@/last"]
    relink(checkout.folder / "first/x.h", "../made.h")
    with check:
        checkout.write({"made.h": "#define V 2"})


def test_file_embedded_by_the_assembler(checkout, check):
    embed = r'asm(".section .rodata\n.local data\ndata: .incbin \"" DATA "\"\n.previous");'
    hidden = 'extern "C" __attribute__((visibility("hidden"))) const char data[];'
    checkout.write({"m.cpp": returning("data[0]", embed, hidden), "data.bin": b"\1"})
    checkout.flags = ["""'-DDATA="@/data.bin"'"""]
    with check:
        checkout.write({"data.bin": b"\2"})


def test_flag(checkout, check):
    checkout.write({"v.h": "#ifdef __OPTIMIZE__\n#define V 2\n#else\n#define V 1\n#endif"})
    with check:
        checkout.flags = ["-O1"]


def test_file_of_flags(checkout, check):
    checkout.write({"v.h": "", "options": "-DV=1"})
    checkout.flags = ["@@/options"]
    with check:
        checkout.write({"options": "-DV=2"})


def test_file_of_flags_within_another(checkout, check):
    checkout.write({"v.h": "", "outer": f"-O0\n'@{checkout.folder}/in ner'", "in ner": "-DV=1"})
    checkout.flags = ["@@/outer"]
    with check:
        checkout.write({"in ner": "-DV=2"})


@pytest.mark.parametrize(
    "flags",
    [
        "@@/options",
        "-Wp,-I@/first",
        "-Xpreprocessor -I -Xpreprocessor ../project/first",
        "-iprefix @/ -iwithprefixbefore first",
    ],
)
def test_new_header_in_a_folder_that_flags_hide(checkout, check, flags):
    checkout.write({"v.h": "#include <x.h>", "last/x.h": "#define V 1", "options": f"-I {checkout.folder}/first"})
    checkout.flags = [*flags.split(), "-idirafter", "@/last"]
    with check:
        checkout.write({"first/x.h": "#define V 2"})


@pytest.mark.parametrize(
    "flags", ["@@/options", "-Wl,-L,@/early,-L@/lib,-lpart", "-Xlinker -L../project/early -Wl,-L@/lib -lpart"]
)
def test_new_archive_in_a_folder_that_flags_hide(checkout, check, flags):
    checkout.write(
        {"m.cpp": returning("part()", "int part();"), "options": "-L../project/early -L../project/lib -lpart"}
    )
    checkout.link_flags = flags.split()
    archive(checkout.folder / "lib/libpart.a", 1)
    with check:
        archive(checkout.folder / "early/libpart.a", 2)


@pytest.mark.parametrize(
    "condition",
    [
        '#define ASK(name) __has_include(name)\n#define THERE(x) ASK(x)\n#if THERE("optional.h")',
        "#define ASK __has_include\n#if ASK(<optional.h>)",
    ],
)
def test_has_include_behind_a_macro(checkout, check, condition):
    checkout.write({"v.h": f"{condition}\n#define V 2\n#else\n#define V 1\n#endif"})
    checkout.flags = ["-I@/inc"]
    with check:
        checkout.write({"inc/optional.h": ""})


def test_has_include_of_a_name_that_macros_make_is_asked_each_time(checkout):
    name = "#define TEXT(x) #x\n#define NAME(x) TEXT(x.h)"
    checkout.write({"v.h": f"{name}\n#if __has_include(NAME(optional))\n#define V 2\n#else\n#define V 1\n#endif"})
    assert checkout.build().value == 1
    checkout.write({"optional.h": ""})
    assert checkout.build().value == 2


def test_the_clock(checkout, monkeypatch):
    checkout.write({"v.h": "#define V (__TIME__[6] * 10 + __TIME__[7])"})
    first = checkout.build().value
    time.sleep(1)
    assert checkout.build().value != first
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "0")
    assert [checkout.build().hit for _ in range(2)] == [False, True]
    monkeypatch.delenv("SOURCE_DATE_EPOCH")
    checkout.write({"v.h": "#define V __DATE__[0]  // __TIME__"})
    assert [checkout.build().hit for _ in range(2)] == [False, True]
    monkeypatch.setattr(time, "strftime", lambda *_: "another day")
    assert "since it uses __DATE__" in checkout.build().said


def test_large_program_edited_in_its_middle(checkout, check):
    middle = 5 << 20
    embed = (
        rf'asm(".section .rodata\n.local data\ndata: .incbin \"{checkout.folder}/big.so\", {middle}, 1\n.previous");'
    )
    hidden = 'extern "C" __attribute__((visibility("hidden"))) const char data[];'
    checkout.write({"m.cpp": returning("data[0]", embed, hidden), "big.so": b"\x7fELF" + b"\1" * 2 * middle})
    with check, (checkout.folder / "big.so").open("r+b") as file:
        file.seek(middle)
        file.write(b"\2")


def test_large_linked_library_counts_by_its_symbols(checkout):
    source = 'char before[5 << 20] = {1}; char mark[] = "aaaa-mark"; char after[5 << 20] = {1}; int old_name;'
    checkout.write({"big.cpp": source})
    subprocess.run([GXX, "-shared", "-fPIC", "big.cpp", "-o", "libbig.so"], cwd=checkout.folder, check=True)
    checkout.link_flags = ["-Wl,--as-needed", "@/libbig.so"]
    warm(checkout)
    rewrite_keeping_size_and_date(checkout.folder / "libbig.so", b"aaaa-mark", b"bbbb-mark")
    assert checkout.build().hit
    rewrite_keeping_size_and_date(checkout.folder / "libbig.so", b"old_name", b"new_name")
    assert not checkout.build().hit


@pytest.mark.parametrize("change", ["file", "variable", "header"])
def test_input_of_a_wrapper_script(checkout, check, tmp_path, monkeypatch, change):
    checkout.write({"v.h": "#include <x.h>", "last/x.h": "#ifndef V\n#define V 1\n#endif", "options": ""})
    added = f"$(cat {checkout.folder}/options) $MORE -I{checkout.folder}/first -I{checkout.folder}/last"
    script(tmp_path / "bin/g++", f'exec {GXX} {added} "$@"')
    monkeypatch.setenv("CXX", str(tmp_path / "bin/g++"))
    with check:
        checkout.write({"file": {"options": "-DV=2"}, "header": {"first/x.h": "#define V 2"}}.get(change, {}))
        monkeypatch.setenv("MORE", "-DV=2" if change == "variable" else "")


@pytest.mark.parametrize(
    "body",
    [
        'sed -f $RULES "$SOURCE" | $GXX "${BEFORE[@]}" -x c++ - "${AFTER[@]}"',
        'sed -f $RULES "$SOURCE" > $RULES.cpp; $GXX "${BEFORE[@]}" $RULES.cpp "${AFTER[@]}"; rm $RULES.cpp',
        '$GXX "$@" && objcopy --redefine-sym "$(echo one=value | sed -f $RULES)" "${@: -1}"; true',
    ],
    ids=["pipe", "copy", "object"],
)
def test_a_wrapper_that_rewrites_files_is_never_served_from_the_cache(checkout, tmp_path, monkeypatch, body):
    functions = 'extern "C" int one() { return 1; }\nextern "C" int two() { return 2; }\n'
    checkout.write({"m.cpp": functions + ("" if "objcopy" in body else returning("one ()")), "rules": ""})
    wrapper = f"""\
        #!/bin/bash
        GXX={GXX} RULES={checkout.folder}/rules SOURCE= BEFORE=() AFTER=()
        for word; do
            if [[ $word = */m.cpp ]]; then SOURCE=$word; elif [ "$SOURCE" ]; then AFTER+=("$word"); else BEFORE+=("$word"); fi
        done
        [ "$SOURCE" ] || exec $GXX "$@"
        {body}
        """
    write(tmp_path, {"bin/g++": wrapper})
    (tmp_path / "bin/g++").chmod(0o755)
    monkeypatch.setenv("CXX", str(tmp_path / "bin/g++"))
    first = checkout.build()
    assert first.value == 1 and "is built again each time" in first.said
    checkout.write({"rules": "s/one\\([ =]\\)/two\\1/"})
    assert checkout.build().value == 2


@pytest.mark.parametrize("change", ["included specs", "program", "variable"])
def test_parts_of_the_compiler_that_lie_elsewhere(checkout, check, monkeypatch, change):
    real = subprocess.check_output([GXX, "-print-prog-name=cc1plus"], text=True).strip()
    checkout.write(
        {"v.h": "#ifndef V\n#define V 1\n#endif", "specs": f"%include <{checkout.folder}/more>\n", "more": ""}
    )
    checkout.flags = {"included specs": ["-specs=@/specs"], "program": ["-B", "@/parts/"], "variable": []}[change]
    if change == "variable":
        monkeypatch.setenv("COMPILER_PATH", str(checkout.folder / "parts"))
    with check:
        if change == "included specs":
            checkout.write({"more": "*cpp:\n+ -DV=2\n\n"})
        else:
            script(checkout.folder / "parts/cc1plus", f'exec {real} "$@" -DV=2')


@pytest.mark.parametrize("flags", [[], ["-include", "@/v.h"]])
def test_a_projects_own_precompiled_header(checkout, flags):
    checkout.flags = flags
    checkout.write({"m.cpp": returning("V", *['#include "v.h"'] * (not flags))})
    for value in (1, 2):
        checkout.write({"other.h": f"#define V {value}"})
        subprocess.run([GXX, "-fPIC", "other.h", "-o", "v.h.gch"], cwd=checkout.folder, check=True)
        assert checkout.build().value == value


def test_has_include_of_an_absolute_path(checkout, check, tmp_path):
    checkout.write({"v.h": f'#if __has_include("{tmp_path}/new/x.h")\n#define V 2\n#else\n#define V 1\n#endif'})
    with check:
        write(tmp_path, {"new/x.h": ""})


@pytest.mark.parametrize("entry", ["", "relative"])
def test_new_header_that_a_variable_finds_from_the_working_folder(checkout, check, monkeypatch, entry):
    checkout.write({"v.h": "#include <x.h>", "last/x.h": "#define V 1"})
    monkeypatch.setenv("CPATH", f"{entry}:{checkout.folder}/last")
    with check:
        write(checkout.build_folder / entry, {"x.h": "#define V 2"})


def test_a_linker_script_within_another(checkout, check):
    checkout.write({"m.cpp": returning("part()", "int part();"), "libpart.so": "INCLUDE middle.ld"})
    checkout.write({"middle.ld": "INCLUDE inner.ld", "inner.ld": "INPUT(libone.a)"})
    checkout.link_flags = ["-L@/", "-lpart"]
    archive(checkout.folder / "libone.a", 1)
    archive(checkout.folder / "libtwo.a", 2)
    with check:
        checkout.write({"inner.ld": "INPUT(libtwo.a)"})


def test_variable_that_the_compiler_reads(checkout, check, tmp_path, monkeypatch):
    write(tmp_path, {"one/x.h": "#define V 1", "two/x.h": "#define V 2"})
    checkout.write({"v.h": "#include <x.h>"})
    monkeypatch.setenv("CPATH", str(tmp_path / "one"))
    with check:
        monkeypatch.setenv("CPATH", str(tmp_path / "two"))


@pytest.mark.parametrize(
    ("flags", "changed"),
    [
        (["-L@/early", "-L@/lib", "-lpart"], "lib"),
        (["-L@/early", "-L@/lib", "-lpart"], "early"),
        (["@/lib/libpart.a"], "lib"),
    ],
    ids=["edited", "new-and-found-first", "named-by-path"],
)
def test_linked_library(checkout, check, flags, changed):
    checkout.write({"m.cpp": returning("part()", "int part();")})
    checkout.link_flags = flags
    archive(checkout.folder / "lib/libpart.a", 1)
    with check:
        archive(checkout.folder / changed / "libpart.a", 2)


@pytest.mark.parametrize("place", ["bin", "other"], ids=["upgraded-in-place", "another"])
def test_host_compiler(checkout, check, tmp_path, monkeypatch, place):
    checkout.write({"v.h": ""})
    script(tmp_path / "bin/g++", f'exec {GXX} -DV=1 "$@"')
    monkeypatch.setenv("CXX", str(tmp_path / "bin/g++"))
    with check:
        script(tmp_path / place / "g++", f'exec {GXX} -DV=2 "$@"')
        monkeypatch.setenv("CXX", str(tmp_path / place / "g++"))


def test_assembler_that_is_now_first_on_the_path(checkout, check, tmp_path, monkeypatch):
    choice = r'asm(".data\nnumber:\n.ifdef NEW\n.long 2\n.else\n.long 1\n.endif\n.previous");'
    checkout.write({"m.cpp": returning("number", choice, 'extern __attribute__((visibility("hidden"))) int number;')})
    script(tmp_path / "bin/as", f'exec {shutil.which("as")} --defsym NEW=1 "$@"')
    with check:
        monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")


def test_torch_upgraded_in_place(checkout, check, tmp_path):
    """With a folder of one header for torch, as a real one can't be changed under the tests."""
    write(tmp_path, {"torch/include/c10/release.h": "#define V 1"})
    checkout.target = replace(checkout.target, torch=replace(checkout.target.torch, root=str(tmp_path / "torch")))
    checkout.write({"v.h": "#include <c10/release.h>"})
    checkout.flags = ["-isystem", checkout.target.torch.include_dir]
    with check:
        rewrite_keeping_size_and_date(tmp_path / "torch/include/c10/release.h", b"1", b"2")


@pytest.mark.parametrize(
    ("part", "facts"),
    [("torch", {"version": "9.0"}), ("torch", {"git_version": "0"}), ("python", {"abi": ".other.so"})],
)
def test_another_torch_or_python(checkout, part, facts):
    warm(checkout)
    checkout.target = replace(checkout.target, **{part: replace(getattr(checkout.target, part), **facts)})
    assert not checkout.build().hit


def test_fatwood_itself(checkout, tmp_path, monkeypatch):
    copy = Path(shutil.copytree(REPOSITORY / "src/fatwood", tmp_path / "fatwood", ignore=lambda *_: ["__pycache__"]))
    monkeypatch.setattr(fingerprint, "__file__", str(copy / "cache/fingerprint.py"))
    try:
        fingerprint.fatwood_digest.cache_clear()
        warm(checkout)
        rewrite_keeping_size_and_date(copy / "compilers/gnu.py", b"never", b"auto ")
        fingerprint.fatwood_digest.cache_clear()
        assert not checkout.build().hit
    finally:
        fingerprint.fatwood_digest.cache_clear()


@pytest.mark.parametrize("header", ["project/v.h", "torch/include/v.h"])
@pytest.mark.parametrize("change", ["echo '#define V 2' > {}", "rm {}", "ln -sf two.h {}"])
def test_file_changed_during_the_compile(checkout, spy, tmp_path, header, change):
    checkout.target = replace(checkout.target, torch=replace(checkout.target.torch, root=str(tmp_path / "torch")))
    checkout.flags = ["-isystem", checkout.target.torch.include_dir]
    (checkout.folder / "v.h").unlink()
    write(tmp_path, {header: "#define V 1", Path(header).with_name("two.h"): "#define V 2"})
    spy.after.write_text(change.format(tmp_path / header))
    assert "not cached" in checkout.build().said
    spy.after.write_text("")
    if change.startswith("rm"):
        with pytest.raises(FatwoodError):
            checkout.build()
    else:
        assert checkout.build().value == 2


def test_file_changed_during_the_compile_and_changed_back(checkout, spy):
    spy.before.write_text(f"cd {checkout.folder}; cp -p v.h ../kept; echo '#define V 2' > v.h")
    spy.after.write_text("cp -p ../kept v.h")
    assert checkout.build().value == 2
    spy.before.write_text(""), spy.after.write_text("")
    assert checkout.build().value == 1


def test_touched_or_moved_checkout_hits(checkout, tmp_path):
    checkout.write({"m.cpp": returning("V", "#include <x.h>"), "inc/x.h": "#define V 1"})
    checkout.flags = ["-I@/inc", "-g"]
    warm(checkout)
    for path in checkout.folder.rglob("*"):
        path.touch()
    assert checkout.build().hit
    checkout.folder = checkout.folder.rename(tmp_path / "moved")
    assert checkout.build().hit
    checkout.write({"inc/x.h": "#define V 2"})
    assert checkout.build().value == 2


@pytest.mark.parametrize("way", ["macro", "variable", "text"])
def test_copy_of_a_checkout_that_still_reads_the_original(checkout, tmp_path, monkeypatch, way):
    header = checkout.folder / "inc/x.h"
    includes = {"macro": "#include NAME", "variable": "#include <x.h>", "text": f'#define N "{header}"\n#include N'}
    checkout.write({"v.h": includes[way], "inc/x.h": "#define V 1"})
    checkout.flags = [f"""'-DNAME="{header}"'"""] * (way == "macro")
    monkeypatch.setenv("CPATH", str(header.parent) * (way == "variable"))
    warm(checkout)
    checkout.folder = shutil.copytree(checkout.folder, tmp_path / "copy")
    header.write_text("#define V 2")
    assert checkout.build().value == 2


def test_with_no_compiler_only_the_systems_runtime_may_differ(checkout, tmp_path, monkeypatch):
    def library(name, number):
        write(tmp_path, {"lib/part.cpp": f"int release = {number};"})
        subprocess.run(
            [GXX, "-shared", "-fPIC", "part.cpp", "-o", name],
            cwd=tmp_path / "lib",
            env={"PATH": os.defpath},
            check=True,
        )

    library("libgomp.so", 1), library("libown.so", 1)
    monkeypatch.setenv("LIBRARY_PATH", str(tmp_path / "lib"))
    checkout.link_flags = ["-Wl,--as-needed", str(tmp_path / "lib/libgomp.so"), "-lown"]
    warm(checkout)
    monkeypatch.setenv("PATH", str(tmp_path / "empty"))
    library("libgomp.so", 2)
    assert checkout.build().hit
    library("libown.so", 2)
    with pytest.raises(FatwoodError):
        checkout.build()


def test_going_back_hits_and_an_edit_compiles_only_its_file(checkout, spy):
    checkout.write({"other.cpp": "int other;"})
    checkout.sources.append("other.cpp")
    warm(checkout)
    checkout.write({"v.h": "#define V 2\n"})
    assert (checkout.build().value, spy.compiles) == (2, 3)
    checkout.write({"v.h": "#define V 1\n"})
    back = checkout.build()
    assert (back.value, back.hit) == (1, True)


def copy_of_toolkit(folder):
    """Of links, but for nvcc itself."""
    toolkit = toolchain.provide(Requirements(real_target(), cuda=True)).cuda
    if toolkit.home == "/usr":
        pytest.skip("the toolkit has no folder of its own")
    subprocess.run(["cp", "-as", os.path.realpath(toolkit.home), folder], check=True)
    (folder / "bin/nvcc").unlink()
    shutil.copy(toolkit.nvcc, folder / "bin/nvcc")
    return folder


@needs_nvcc
def test_inputs_of_a_cuda_build(tmp_path, monkeypatch):
    host_only = ["#ifdef __CUDA_ARCH__", "#define V 0", "#else", "#include <x.h>", "#endif"]
    files = {"k.cu": returning("V", KERNEL, *host_only), "one/x.h": "#define V 1", "two/x.h": "#define V 3"}
    checkout = Checkout(tmp_path / "project", files, ["k.cu"])
    checkout.flags = ["-I@/inc"]
    relink(checkout.folder / "inc", "one")
    toolkit = copy_of_toolkit(tmp_path / "cuda")
    monkeypatch.setenv("CUDA_HOME", str(toolkit))
    assert device_code(warm(checkout).result.load) == ("sm_80",)

    checkout.write({"one/x.h": "#define V 2"})
    assert checkout.build().value == 2, "host-only code"
    relink(checkout.folder / "inc", "two")
    assert checkout.build().value == 3, "a link"
    with (toolkit / "bin/nvcc").open("ab") as nvcc:
        nvcc.write(b"another release")
    assert "k.cu: from the cache" not in (said := checkout.build().said) and "built m" in said, "nvcc"
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "8.6")
    assert device_code(checkout.build().result.load) == ("sm_86",)
    monkeypatch.setenv("NVCC_APPEND_FLAGS", "-gencode=arch=compute_75,code=sm_75")
    assert set(device_code(checkout.build().result.load)) == {"sm_75", "sm_86"}


@needs_nvcc
def test_inputs_that_nvccs_options_and_variables_hide(tmp_path, monkeypatch):
    source = returning("V + W + X", KERNEL, "#include <w.h>", "#include <x.h>")
    files = {"k.cu": source, "options": "-DV=1", "last/w.h": "#define W 0", "last/x.h": "#define X 0"}
    checkout = Checkout(tmp_path / "project", files, ["k.cu"])
    checkout.cuda_flags = ["-Xcompiler", "-O0,-I@/first", "-isystem", "@/last"]
    monkeypatch.setenv("NVCC_APPEND_FLAGS", f"--options-file {checkout.folder}/options -I{checkout.folder}/second")
    warm(checkout)
    checkout.write({"options": "-DV=2"})
    assert checkout.build().value == 2
    checkout.write({"first/w.h": "#define W 10"})
    assert checkout.build().value == 12
    checkout.write({"second/x.h": "#define X 100"})
    assert checkout.build().value == 112
