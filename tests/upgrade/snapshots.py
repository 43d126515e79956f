"""Saves the files that a release of fatwood wrote as one JSON file, and restores them on any machine.

A snapshot maps each relative path to its `text`, to the target of its `link`, or to nothing if it is an empty folder.
Each path of the recording machine is replaced by a placeholder, and so is the checksum that starts a record.
"""

import hashlib
import json
import os
import sys
import sysconfig
from pathlib import Path

FOLDER = Path(__file__).parent / "067f476"
_CHECKSUM = "@CHECKSUM@"


def _placeholders(home, sources):
    """Return each placeholder with its path here, the longest path first."""
    stdlib = Path(sysconfig.get_path("stdlib"))
    paths = {
        "@HOME@": home,
        "@SOURCES@": sources,
        "@PYTHON@": sys.executable,
        "@PREFIX@": sys.prefix,
        '"@BASE_PREFIX@"': f'"{sys.base_prefix}"',  # The quotes keep a prefix such as /usr out of other paths.
        "'@BASE_PREFIX@'": f"'{sys.base_prefix}'",
        "@SITE_PACKAGES@": sysconfig.get_path("purelib"),
        "@PYTHON_INCLUDE@": sysconfig.get_path("include", "posix_prefix"),
        "@STDLIB@": stdlib,
        "@STDLIB_ZIP@": stdlib.with_name("python{}{}.zip".format(*sys.version_info)),
    }
    return sorted(((name, str(path)) for name, path in paths.items()), key=lambda pair: -len(pair[1]))


def _checksum(body):
    """Return a record's checksum. This doesn't call fatwood, so that a change to its format fails the tests."""
    return hashlib.sha256(body.encode()).hexdigest()


def save(name, home, paths, sources):
    """Save the given paths, which lie in `home`. The release's package is in `sources`, and its venv is beside that."""
    entries = {}
    for path in sorted(paths):
        relative = path.relative_to(home).as_posix()
        if path.is_symlink():
            entries[relative] = {"link": os.readlink(path)}
        elif path.is_file():
            text = path.read_bytes().decode()
            entries[relative] = {"text": _CHECKSUM + text[64:] if text[:64] == _checksum(text[64:]) else text}
            if os.access(path, os.X_OK):
                entries[relative]["executable"] = True
        elif not any(path.iterdir()):
            entries[relative] = {}
    entries = _replaced(entries, str(sources.with_name("venv")), sys.prefix)
    for placeholder, path in _placeholders(home, sources):
        entries = _replaced(entries, path, placeholder)
    (FOLDER / f"{name}.json").write_text(json.dumps(entries, indent=1) + "\n")


def restore(name, home):
    """Write a snapshot's files into `home`, as if the fatwood under test had replaced that release in place."""
    import fatwood

    entries = json.loads((FOLDER / f"{name}.json").read_text())
    for placeholder, path in _placeholders(home, Path(fatwood.__file__).parents[1]):
        entries = _replaced(entries, placeholder, path)
    for relative, entry in entries.items():
        path = home / relative
        path.parent.mkdir(parents=True, exist_ok=True)
        if "link" in entry:
            path.symlink_to(entry["link"])
        elif "text" in entry:
            text = entry["text"]
            path.write_bytes(text.replace(_CHECKSUM, _checksum(text.removeprefix(_CHECKSUM))).encode())
            path.chmod(0o755 if entry.get("executable") else 0o644)
        else:
            path.mkdir()


def _replaced(value, old, new):
    if isinstance(value, dict):
        return {key: _replaced(item, old, new) for key, item in value.items()}
    return value.replace(old, new) if isinstance(value, str) else value
