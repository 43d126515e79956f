"""The structure of a log: where each message starts, how grave it is, and which build step it belongs to."""

from __future__ import annotations

import re
from bisect import bisect_right
from dataclasses import dataclass
from enum import Enum, auto

from fatwood.diagnose.finding import Evidence
from fatwood.diagnose.log import Log


class Kind(Enum):
    COMPILE_ERROR = auto()  # has a file and a line
    TOOL_ERROR = auto()  # a compiler driver's, a linker's or ninja's own
    EXCEPTION = auto()
    COMPLAINT = auto()  # any program's; it matters only where a build failed
    HARMLESS = auto()  # a warning, a note, or source code shown in a traceback
    WRAPPER = auto()  # says that a build failed, and not why
    FAILED = auto()  # ninja's heading over a failed step
    STEP = auto()  # one step ends or the next begins
    SUCCESS = auto()
    OTHER = auto()  # ends the message before it


_PLACE = r"(?<=[a-z+])(?:\((?P<row>\d{1,7})(?:,\d{1,5})?\)|:(?P<line>\d{1,7})(?::\d{1,5})?):"
_TOOL = r"(?:cc1plus|cc1?|[gc]\+\+|clang(?:\+\+|-cl)?|ld(?:-link)?|gold|ninja|command-?line)(?:-[\d.]{1,8}|\.exe)?"
# Searched for in the folded log. Of two that start at the same place, the first listed wins.
_STARTS = {
    Kind.WRAPPER: (
        r"ninja:buildstopped|error:command.{1,300}?(?:failedwithexit|returnednon-zero)"
        r"|calledprocesserror:command.{0,3}\[ninja,|(?:runtimeerror:)?error(?:buildingextension|compilingobjects)"
        r"|error:(?:subprocess-exited|metadata-generation|legacy-install|failed-wheel|thebuildbackend|commanderrored)"
        r"|(?:error:)?(?:failedbuilding(?:wheel|editable)|couldnotbuildwheels|failedtobuild)|didnotrunsuccessfully"
        r"|make(?:\[\d\])?:\[.{1,200}?\]error\d"
    ),
    Kind.FAILED: r"failed:",
    Kind.STEP: (
        r"\[\d{2,8}\]|errors?detectedinthecompilation|errors?generated\.|compilationterminated|runningbuildext"
        r"|collect2(?:\.exe)?:error:|(?:fatal)?errorlnk1120"  # a failed probe ends with these too
    ),
    Kind.SUCCESS: r"successfully(?:built|installed)|finishedprocessingdep|dist-inforecord|finishedgeneratingcode",
    Kind.TOOL_ERROR: (
        rf"(?:nvcc|ptxas|nvlink|fatbinary)(?:fatal|error):|ptxas.{{1,200}}?,line\d{{1,9}}(?:error|fatal):|cmakeerror"
        rf"|{_TOOL}:(?:fatal|internalcompiler)?error:|ninja:fatal:|ld:cannot(?:find|open)|(?:fatal)?errorlnk\d{{4}}"
        r"|errord8\d{3}|errorc1\d{3}:|undefinedreferenceto|multipledefinitionof|hiddensymbol|catastrophicerror:"
    ),
    Kind.HARMLESS: (
        r"warning(?:[cd]\d{4}|lnk\d{4}|#\d{1,5}-d)?:|\[warning\]|dlerror:|warnings\.warn\(|cppextension\.py:\d{1,5}\]"
        r"|raise[a-z.]{0,40}(?:error|exception|warning)\("
    ),
    Kind.EXCEPTION: r"(?<!following)(?<!this)(?<!the)(?<!same)(?:error|exception):",  # and not prose
    Kind.COMPLAINT: (
        r"segmentationfault|nosuchfileordirectory|commandnotfound|:notfound|permissiondenied|isnotrecognizedas"
        r"|nospaceleft|illegalinstruction|\(coredumped\)|killed|errorin"
    ),
    Kind.OTHER: (
        r"traceback\(mostrecent|\.py,line\d|infileincludedfrom|running(?:build|bdist|egg|install|develop)|binsh:"
        r"|(?:emitting|allowing)ninja|usingenvvar|compilingobjects|(?:loading|building)extensionmodule|unabletoexecute"
        r"|-dtorch|-isystem"  # a compiler's command line
    ),
}
_START = re.compile("|".join([_PLACE, *(f"(?P<{kind.name}>{starts})" for kind, starts in _STARTS.items())]))
# MSVC's codes below C4000 are errors in any language. gcc translates the word itself.
_SEVERITY = re.compile(
    r"(?P<error>(?:fatal|catastrophic|internal(?:compiler)?|schwerwiegender)?(?:error|fehler|erreur|errore|erro)"
    r"(?:fatale?)?(?:c\d{4}|stl\d{4}|#\d{1,5}(?:-d)?)?:|[a-z]{0,24}c[1237]\d{3}:)|warning(?:c\d{4}|#\d{1,5}-d)?:|note:"
)
# Python ends a warning with the line that raised it. What stands between may quote any error.
_PYTHON_WARNING = re.compile(r"(?:(?!traceback\(|warning:|runningbuild|failed:|\.py,line).){0,900}?warn\(")
_FOREIGN_ERROR = re.compile(r"\s*(?:致命|严重|嚴重|致命的|фатальная )?(?:错误|錯誤|エラー|오류|ошибка)")
_LIBRARY_FILE = re.compile(
    r"torch/(?:lib/)?include/|^/usr/(?:local/)?(?:include|lib)/(?!python)|/include/(?:c\+\+|crt|python\d|pybind11)"
    r"|/(?:cuda[-/]v?[\d.]+|(?:local|opt)/cuda)/(?:bin/\.\./+)?include/|/(?:targets|nvidia)/[^/]+/(?:bin/\.\./+)?include/"
    r"|/msvc/[\d.]+/include|/vc/include|kits/\d+/include|/sysroot/|/lib/gcc/"
    r"|conda[^/]*/(?:envs/[^/]+/)?include/|tmpxft"
)
_WINDOWS_PATH = re.compile(r"[A-Za-z]:[\\/](?:(?!\.\w{1,3} | -| /)[^:\"'\n\r])*$")
_EXCERPT = re.compile(r"\s*\d*\s*\|.*|\s*[~^][~^\s]*")
_MOST_MESSAGES = 60_000


@dataclass
class Message:
    kind: Kind
    start: int  # positions in the folded log
    body: int
    step: int
    line: str = ""  # in the source file


class Messages:
    def __init__(self, log: Log) -> None:
        self.log = log
        self.all: list[Message] = []
        step = 0
        for found in _START.finditer(log.folded):
            if self.all and found.start() < self.all[-1].body:
                continue
            kind, body = self._classify(found)
            if kind is None or (kind is Kind.HARMLESS and len(self.all) > _MOST_MESSAGES):
                continue
            step += kind in (Kind.STEP, Kind.FAILED, Kind.WRAPPER)
            self.all.append(Message(kind, found.start(), body, step, found["row"] or found["line"] or ""))
        self._starts = [message.start for message in self.all]

    def _classify(self, found: re.Match[str]) -> tuple[Kind | None, int]:
        log, start, end = self.log, found.start(), found.end()
        if found.lastgroup in ("row", "line"):
            severity = _SEVERITY.match(log.folded, end)
            if log.folded.endswith(".py", 0, start) or log.folded.endswith(".txt", 0, start):
                return None, end
            if severity:
                return (Kind.COMPILE_ERROR if severity["error"] else Kind.HARMLESS), severity.end()
            return (Kind.COMPILE_ERROR if _FOREIGN_ERROR.match(log.after(end, 16)) else None), end
        kind = Kind[found.lastgroup or ""]
        written = log.text[log.offset(start) : log.offset_after(end)]
        if kind is Kind.FAILED and not written.startswith("FAI"):
            return None, end
        if kind is Kind.STEP and written.startswith("[") and "/" not in written:
            return None, end
        # torch raises one UserWarning as an exception, and a printed warning always follows its file and line.
        if written.startswith("Warning:") and re.search(r"(?<!\d: )User$", log.before(start, 8)):
            return Kind.EXCEPTION, end
        if written.startswith("Warning:") and (rest := _PYTHON_WARNING.match(log.folded, end)):
            return kind, rest.end()
        return kind, end

    def of_kind(self, *kinds: Kind) -> list[Message]:
        return [message for message in self.all if message.kind in kinds]

    def step_at(self, position: int) -> int:
        index = bisect_right(self._starts, position)
        return self.all[index - 1].step if index else 0

    def owner(self, position: int) -> Message | None:
        """The message that the text at this position is part of."""
        index = bisect_right(self._starts, position) - 1
        # "No such file or directory" is mostly the end of another message.
        while index > 0 and self.all[index].kind is Kind.COMPLAINT and position - self.all[index - 1].start < 400:
            if not self.log.on_one_line(self.all[index - 1].start, self.all[index].start):
                break
            index -= 1
        if index < 0 or position - self.all[index].body > 400:
            return None
        message = self.all[index]
        if message.kind is Kind.HARMLESS and not self.log.on_one_line(min(message.body - 1, position), position):
            return None
        return message

    def end(self, message: Message) -> int:
        """The position at which the next message's own words start."""
        following = self.all[bisect_right(self._starts, message.start) :][:4]
        return next((other.start for other in following if other.kind is not Kind.COMPLAINT), len(self.log.folded))

    def file(self, message: Message) -> str:
        """The source file that a compile error names."""
        if not message.line:
            return ""
        before = self.log.before(message.start, 400).rstrip()
        spaced = _WINDOWS_PATH.search(before)
        return spaced[0] if spaced else "".join(before.split()[-1:]).lstrip("'\"`>")

    def in_library(self, message: Message) -> bool:
        """Whether the file is torch's, the toolkit's or the compiler's, and so not the project's to correct."""
        file = self.file(message).replace("\\", "/").lower()
        return bool(_LIBRARY_FILE.search(file)) or "." not in file.rpartition("/")[2]

    def quote(self, start: int, end: int) -> Evidence:
        """The line that holds these positions. Of a very long line, which is many joined, the one message."""
        log, message = self.log, self.owner(start)
        if message and message.kind not in (Kind.STEP, Kind.OTHER, Kind.SUCCESS) and start - message.start < 200:
            start = message.start if log.on_one_line(message.start, start) or message.line else start
        offset = log.offset(start)
        first = log.line_start(offset, 200)
        if message and message.line and start == message.start:
            first = max(0, offset - len(self.file(message)))
        elif first is None:
            first = offset - len("".join(log.before(start, 80).split(" ")[-1:]))
        tail = log.offset(max(start, end - 1))
        last = log.line_end(tail, 600)
        if last - first > 400 and message and self.end(message) >= end:
            cut = log.offset(self.end(message))
            last = min(last, max(log.text.rfind(" ", tail, cut), tail + 1) if cut < last else last)
        return log.quote(first, last)

    def excerpt(self, message: Message) -> list[Evidence]:
        """The source lines that the compiler shows under an error: gcc's `12 | code`, or code over a caret."""
        log = self.log
        offset = log.line_end(log.offset(message.body - 1), 2000) + 1
        lines = log.text[offset : offset + 1500].split("\n")[:3]
        if len(lines) > 1 and _EXCERPT.fullmatch(lines[1]) and "|" not in lines[0] + lines[1]:
            shown = lines[:2]
        else:
            shown = lines[: next((i for i, line in enumerate(lines) if not _EXCERPT.fullmatch(line)), len(lines))]
        number = log.line_number(min(offset, len(log.text) - 1))
        return [Evidence(number + i, line.rstrip()[:200].replace("\v", "")) for i, line in enumerate(shown)]
