"""From a log to findings: match the catalogue's signs, then rank by the log's structure."""

from __future__ import annotations

import re
from collections.abc import Iterable

from fatwood.diagnose.catalogue import FAULTS
from fatwood.diagnose.clue import Clue, ParsedLog
from fatwood.diagnose.entry import Fault, Rank
from fatwood.diagnose.finding import Evidence, Finding
from fatwood.diagnose.log import Log
from fatwood.diagnose.messages import Kind, Message
from fatwood.diagnose.sift import sift
from fatwood.diagnose.unexplained import is_probe, real_errors, unknown_failure, unknown_step

_MOST_EVIDENCE = 3
_MOST_OWN_ERRORS = 5
_SETTING = {"platform": "System", "python": "Python", "torch": "torch", "torch_cuda": "torch's CUDA"}
_SETTING |= {"cuda": "CUDA toolkit", "gcc": "gcc", "msvc": "MSVC"}
Shown = dict[str, list[Clue]]  # the places where each fault shows, by its key, in the order of the log


def parse_log(pieces: Iterable[str]) -> ParsedLog:
    return ParsedLog(Log(sift(pieces)))


def explain(text: str) -> list[Finding]:
    """What went wrong, the root cause first. Empty for a log in which no extension failed to build or load."""
    return findings_of(parse_log([text]))


def first_error(text: str) -> list[Evidence]:
    """The first error that is no wrapper, warning or probe, followed by the source lines shown under it."""
    scene = parse_log([text])
    errors = real_errors(scene)
    if not errors:
        return []
    error = errors[0]
    return [scene.messages.quote(error.start, error.body), *(scene.messages.excerpt(error) if error.line else ())]


def setting_of(scene: ParsedLog) -> list[tuple[str, str]]:
    """The versions that the log gives away, for a bug report."""
    errors = real_errors(scene)
    position = errors[0].start if errors else len(scene.log.folded)
    return [(label, value) for name, label in _SETTING.items() if (value := scene.context.fact(name, position))]


def findings_of(scene: ParsedLog) -> list[Finding]:
    shown = _match_signs(scene)
    if own := _own_errors(scene, shown):
        shown["user-code-error"] = own
    shown = _without_consequences(shown)
    if all(FAULTS[key].rank >= Rank.MASK for key in shown):
        shown = _without_consequences(shown | unknown_failure(scene, [c for clues in shown.values() for c in clues]))
    elif not any(FAULTS[key].rank is Rank.SWEEPING for key in shown):
        shown |= unknown_step(scene, [clue for clues in shown.values() for clue in clues])
    cases: dict[tuple[str, str], tuple[Fault, list[Clue]]] = {}
    for key in sorted(shown, key=lambda key: FAULTS[key].rank):  # of two forms of one id, the surer
        for clue in shown[key]:
            # Two mistakes in the project's code are two causes. Any other fault is one, however often it shows.
            apart = clue.fact("message") if key == "user-code-error" else ""
            fault, clues = cases.setdefault((FAULTS[key].id, apart), (FAULTS[key], []))
            clues += [clue] if fault.key == key else []
    ranked = sorted(cases.values(), key=lambda case: (max(case[0].rank, Rank.CAUSE), case[1][0].match.start))
    return [_finding(fault, clues) for fault, clues in ranked]


def _without_consequences(shown: Shown) -> Shown:
    explained = {key for cause in shown for key in FAULTS[cause].explains}
    swept = any(FAULTS[key].rank is Rank.SWEEPING for key in shown)
    failures = [clues[0].match.start for key, clues in shown.items() if FAULTS[key].rank is not Rank.FOLLOW_ON]

    def follows(fault: Fault, clues: list[Clue]) -> bool:
        if fault.rank is Rank.FOLLOW_ON:
            return any(start <= clues[0].match.start for start in failures)
        return swept and fault.rank is not Rank.SWEEPING and all(clue.is_error and not clue.leads for clue in clues)

    return {key: clues for key, clues in shown.items() if key not in explained and not follows(FAULTS[key], clues)}


def _match_signs(scene: ParsedLog) -> Shown:
    signs = [(fault, sign) for fault in FAULTS.values() for sign in fault.signs]
    shown: Shown = {}
    claimed: set[int] = set()
    for fault, sign in sorted(signs, key=lambda pair: pair[1].last_resort):
        for clue in (clue for wording in sign.wordings for clue in scene.clues(wording)):
            message = clue.message
            if message and ((message.kind is Kind.HARMLESS and not sign.in_warning) or is_probe(scene, message)):
                continue
            place = message.start if message and _is_failure(message) else clue.match.start
            if (sign.last_resort and place in claimed) or (sign.when and not sign.when(clue)):
                continue
            claimed.add(place)
            shown.setdefault(fault.key, []).append(clue)
    return {key: sorted(clues, key=lambda clue: clue.match.start) for key, clues in shown.items()}


def _is_failure(message: Message) -> bool:
    return message.kind in (Kind.COMPILE_ERROR, Kind.TOOL_ERROR, Kind.EXCEPTION)


def _own_errors(scene: ParsedLog, shown: Shown) -> list[Clue]:
    """The first error of each step, where it is in the project's own file and no known fault is on that line."""
    explained = {clue.fact("place") for clues in shown.values() for clue in clues}
    firsts = [scene.clue_at(errors[0]) for errors in scene.errors_by_step.values() if not is_probe(scene, errors[0])]
    return [clue for clue in firsts if not clue.in_library and clue.fact("place") not in explained][:_MOST_OWN_ERRORS]


def _finding(fault: Fault, clues: list[Clue]) -> Finding:
    evidence: dict[str, Evidence] = {}
    for clue in clues[:50]:
        quoted = clue.scene.messages.quote(clue.match.start, clue.match.end)
        if not evidence or not re.match(r"\d+ \| ", quoted.text):  # gcc shows an #error's line again under it
            evidence.setdefault(re.sub(r"\d+|\s", "", quoted.text), quoted)
    lines = list({quoted.line: quoted for quoted in reversed(evidence.values())}.values())[::-1][:_MOST_EVIDENCE]
    return fault.finding([clue.fact for clue in clues], sorted(lines, key=lambda quoted: quoted.line))
