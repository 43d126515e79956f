"""Which errors are real, and what to say of a failure that the catalogue doesn't know."""

from __future__ import annotations

import re

from fatwood.diagnose.clue import Clue, ParsedLog
from fatwood.diagnose.log import fold
from fatwood.diagnose.messages import Kind, Message
from fatwood.diagnose.pattern import Match

# Little programs that setup.py, CMake or autoconf compile to see what the machine has.
_PROBE_FILE = re.compile(
    r"(?:^|[\\/])(?:test\.c|conftest\.\w+|flagcheck\.cpp|tmp\w{6,8}\.c(?:pp|c)?)$|CMake(?:Tmp|Scratch)"
)
_PROBE_LINK = re.compile(r"(?:aio|cufile)\.lib|-l(?:aio|cufile)|libcufile\.so:undefined|test\.o:|test\.c:")
_LOADING = re.compile(r"(?:Import|OS)Error.*(?:\.so\b|\.pyd\b|\.dll\b|DLL load)")


def is_probe(scene: ParsedLog, message: Message) -> bool:
    """Whether an error is that of a trial compile, which the build goes on from."""
    if message.kind not in (Kind.COMPILE_ERROR, Kind.TOOL_ERROR) or message.step in scene.failed_steps:
        return False
    if message.start < scene.succeeded_at:
        return True
    if message.line:
        return bool(_PROBE_FILE.search(scene.messages.file(message)))
    end = min(message.body + 70, scene.messages.end(message))
    return bool(_PROBE_LINK.search(scene.log.folded, max(0, message.start - 40), end))


def real_errors(scene: ParsedLog) -> list[Message]:
    """The errors that may have failed a build or an import, the most telling kind first."""
    messages = scene.messages
    errors = [error for error in messages.of_kind(Kind.COMPILE_ERROR, Kind.TOOL_ERROR) if not is_probe(scene, error)]
    if errors:
        return errors[:1]
    failed = next(iter(messages.of_kind(Kind.FAILED)), None)
    if failed:  # only what the step itself printed can be its error
        return [said for said in messages.of_kind(Kind.EXCEPTION, Kind.COMPLAINT) if said.step == failed.step][:1]
    exceptions = messages.of_kind(Kind.EXCEPTION)[:200]
    if not scene.failed:
        return [error for error in exceptions if _concerns_an_extension(scene, error)][:1]
    complaints = [said for said in messages.of_kind(Kind.COMPLAINT)[:200] if messages.owner(said.start) is said]
    return [error for error in exceptions + complaints if not _is_in_warning(scene, error)][:1]


def _concerns_an_extension(scene: ParsedLog, error: Message) -> bool:
    """Whether an exception came out of a build or of loading a binary. A program's other failures are not ours."""
    if _is_in_warning(scene, error):
        return False
    before = scene.log.folded[max(0, error.start - 3000) : error.start]
    traceback = before.rpartition("traceback(mostrecent")[2].rpartition("error:")[2]
    in_build = re.search(r"setup\.py,line|cppextension\.py(,line|:?\d*in)", traceback)
    from_setuptools = scene.log.text[scene.log.offset(error.start)] == "e" and "runningbuildext" in before[-400:]
    return bool(in_build or from_setuptools or _LOADING.search(scene.messages.quote(error.start, error.body).text))


def _is_in_warning(scene: ParsedLog, message: Message) -> bool:
    owner = scene.messages.owner(message.start - 1)
    return bool(owner and owner.kind is Kind.HARMLESS and scene.log.on_one_line(owner.start, message.start))


def unknown_failure(scene: ParsedLog, explained: list[Clue]) -> dict[str, list[Clue]]:
    """`explained` holds the places of masks and follow-on errors, which say more than "unknown" would."""
    for error in real_errors(scene):
        if not explained or (error.kind is Kind.COMPILE_ERROR and all(c.message is not error for c in explained)):
            return {"unknown": [scene.clue_at(error)]}
        return {}
    failed = scene.messages.of_kind(Kind.FAILED)
    if failed:
        return _failed_step(scene, failed[0])
    wrappers = scene.messages.of_kind(Kind.WRAPPER)
    return {"unknown/cut-off": [scene.clue_at(wrappers[0])]} if wrappers and not explained else {}


def unknown_step(scene: ParsedLog, explained: list[Clue]) -> dict[str, list[Clue]]:
    """Beside known faults, a failed step in which a tool said something else is a cause of its own."""
    steps = scene.failed_steps - {scene.messages.step_at(clue.match.start) for clue in explained}
    steps -= set(scene.errors_by_step)
    errors = [said for said in scene.messages.of_kind(Kind.TOOL_ERROR) if said.step in steps]
    return {"unknown": [scene.clue_at(errors[0])]} if errors else {}


def _failed_step(scene: ParsedLog, failed: Message) -> dict[str, list[Clue]]:
    """ninja prints the heading, the command, and then whatever the step printed."""
    log = scene.log
    end = next((later.start for later in scene.messages.all if later.step > failed.step), len(log.folded))
    text = log.between(failed.body, end)
    tool = re.search(r"\b(nvcc|cl|link|clang\+\+|[cg]\+\+|gcc)(?:\.exe)?\"? ", text)
    lines = [line.strip() for line in text.split("\n")[2:]]
    words = next((line for line in lines if re.search(r"(?:^| )[A-Za-z]+ [a-z]+\b", line) and " -" not in line), "")
    if words and len(words) < 300:
        start = log.folded.find(fold(words), failed.body)
        return {"unknown": [Clue(scene, Match(start, start + len(fold(words)), {"message": words}))]}
    facts = {"tool": tool[1] if tool else "", "count": str(len(scene.messages.of_kind(Kind.FAILED)))}
    return {"unknown/silent": [Clue(scene, Match(failed.start, failed.body, facts))]}
