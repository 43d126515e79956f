"""Reads the sample logs. Each is named `ID.ANYTHING.log` after its one finding, or `none.ANYTHING.log`."""

from pathlib import Path

from fatwood.diagnose.explain import explain

FOLDER = Path(__file__).parent / "samples"
NAMES = sorted(path.stem for path in FOLDER.glob("*.log"))


def sample(name):
    return (FOLDER / f"{name}.log").read_text(encoding="utf-8")


def expected_ids(name):
    kind = name.partition(".")[0]
    return [] if kind == "none" else [kind]


def ids(text):
    return [finding.id for finding in explain(text)]
