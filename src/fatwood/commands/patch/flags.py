"""The Python side of a patch: repaired flags, written into the literals that gave them."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from fatwood.build.repair_records import Record
from fatwood.commands.patch.script import Script
from fatwood.cxx.source_file import SourceFile
from fatwood.model import archs
from fatwood.model.archs import CudaArch

# What may change within a flag, which keeps its place.
_VALUES = (re.compile(r"std[=:, ]\s*(?:c|gnu)\+\+(\d\w)"), re.compile(r"_GLIBCXX_USE_CXX11_ABI=(\d)"))
_ARCH_OPTIONS = ("-gencode", "--generate-code", "-arch", "--gpu-architecture", "-code", "--gpu-code")
_ARCH_FLAG = re.compile(r"(?:--?[\w-]+[= ])?(?:arch=)?(?:compute|sm)_\d+\S*")


class Scripts:
    """The Python files in a project that may hold flags."""

    def __init__(self, files: Sequence[Path]) -> None:
        self._texts: dict[Path, str] = {}
        self._scripts: dict[Path, Script] = {}
        for path in (path for path in files if path.suffix == ".py"):
            with contextlib.suppress(OSError):
                text = SourceFile.read(str(path)).text
                if re.search(r"cpp_extension|CUDAExtension|nvcc|-std|compute_\d|ARCH_LIST", text):
                    self._texts[path] = text

    def of(self, record: Record) -> list[Script]:
        """Those that name the extension or one of its sources, and those in the folders above its sources."""
        sources = [record["root"] / name for name in record["preludes"]]
        names = [record["name"].rpartition(".")[2], *(source.name for source in sources)]
        mention = re.compile(rf"""["'./](?:{"|".join(map(re.escape, names))})["']""")
        found = []
        for path, text in self._texts.items():
            if mention.search(text) or any(source.is_relative_to(path.parent) for source in sources):
                with contextlib.suppress(SyntaxError, ValueError):
                    found.append(self._scripts.get(path) or self._scripts.setdefault(path, Script(path)))
        return found

    @property
    def changed(self) -> dict[Path, str]:
        return {path: script.edited for path, script in self._scripts.items() if script.edited != script.text}


def carry_flags(record: Record, scripts: Sequence[Script]) -> Iterator[str]:
    """Edits the scripts, and yields what is left for the user to do."""
    for_nvcc: list[str] = []
    for is_nvcc, *changed in record["flags"]:
        lost, gained = changed
        tool = "nvcc" if is_nvcc else "C++"
        for pattern in _VALUES:
            old, new = ([match for match in map(pattern.search, flags) if match] for flags in (lost, gained))
            for match in old if new else ():
                if not _replace_value(scripts, match[0], match[0][: -len(match[1])] + new[-1][1]):
                    yield f"change {match.string} to {new[-1].string} in the {tool} flags"
            lost, gained = ([flag for flag in flags if not (new and pattern.search(flag))] for flags in (lost, gained))
        if lost or (gained and not is_nvcc):
            changes = [f"{verb} {' '.join(flags)}" for verb, flags in (("remove", lost), ("add", gained)) if flags]
            yield f"in the {tool} flags, {' and '.join(changes)}"
        else:
            for_nvcc += [word for flag in gained for word in flag.split()]
    if ccbin := record["ccbin"]:
        names = ("-ccbin", "--compiler-bindir")
        spellings = {ccbin, *(f"{name}{joint}{ccbin}" for name in names for joint in "= ")}
        if not sum(script.remove(spellings.__contains__, names) for script in scripts):
            yield f"remove -ccbin {ccbin} from the nvcc flags"
    yield from _carry_architectures(record, scripts, for_nvcc)
    for_nvcc = list(dict.fromkeys(for_nvcc))
    if for_nvcc and not sum(script.add_for_nvcc(for_nvcc) for script in scripts):
        yield f"add {' '.join(for_nvcc)} to the nvcc flags"


def _replace_value(scripts: Sequence[Script], old: str, new: str) -> bool:
    def is_meant(value: str) -> bool:
        return value.startswith(("-", "/")) and old in value

    return bool(sum(script.replace(is_meant, lambda text: text.replace(old, new)) for script in scripts))


def _carry_architectures(record: Record, scripts: Sequence[Script], for_nvcc: list[str]) -> Iterator[str]:
    own, used = ([CudaArch(*code) for code in record[key]] for key in ("own_codes", "codes"))
    if not used:
        return
    dropped = {code.oldest for code in own if code not in used}

    def is_dropped(value: str) -> bool:
        return bool(_ARCH_FLAG.fullmatch(value)) and any(code.number in dropped for code in archs.named(value))

    def raised(text: str) -> str:
        return re.sub(r"(?<=_)\d+", lambda old: str(used[0].number) if int(old[0]) in dropped else old[0], text)

    if dropped:
        # One that is no element of a list, as in `flags.append(...)`, can't be taken out. Naming another does no harm.
        found = sum(script.remove(is_dropped, _ARCH_OPTIONS) + script.replace(is_dropped, raised) for script in scripts)
        if not found:
            yield f"remove the flags for {', '.join(f'sm_{number}' for number in sorted(dropped))}"
    if any(code in used for code in own):  # then torch adds none
        for_nvcc += [code.flag for code in used if code not in own]
    elif not own and record["listed"] != "native" and not set(archs.from_list(record["listed"])) <= set(used):
        entries = [code for code in used if code.kind == "sm"] or used
        wanted = ";".join(
            f"{code.number / 10}{code.suffix}" + "+PTX" * (code._replace(kind="compute") in used) for code in entries
        )
        old = record["listed"]
        if not sum(script.replace(old.__eq__, lambda text: text.replace(old, wanted)) for script in scripts):
            yield f'set {archs.LIST_VARIABLE}="{wanted}"'
