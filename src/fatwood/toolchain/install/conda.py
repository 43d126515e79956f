"""Packages of conda-forge, solved and unpacked by rattler in a process of its own.

The engine may be running inside the user's program, where rattler's threads and event loop have no place.
"""

from __future__ import annotations

import contextlib
import json
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import yaml

from fatwood.toolchain import probe_cache
from fatwood.toolchain.install.job import Job
from fatwood.toolchain.select.offers import conda_platform
from fatwood.util import console, settings
from fatwood.util.own_python import command_for
from fatwood.util.redact import redact

_CHANNEL = "conda-forge"
_MIRROR = "name a mirror of conda-forge with FATWOOD_CONDA_CHANNEL"


def fetch(job: Job, specs: Sequence[str], only: str = "") -> Path:
    """Returns the prefix. `only` keeps, of all that the solver picks, the packages whose names match."""
    prefix, condarc = job.scratch / "prefix", conda_settings()
    channel = channel_from(condarc)
    # rattler writes the channel's address into its copy of the index, and into its record of each package.
    index = probe_cache.root() / "index" if redact(channel) == channel else job.scratch / "index"
    order = {
        "channel": channel,
        "platform": conda_platform(job.python.platform),
        "specs": list(specs),
        "only": only,
        "prefix": str(prefix),
        "destination": str(job.destination),
        "downloads": str(job.scratch / "downloads"),
        "index": str(index),
    }
    host = re.match(r"\w+://(?:[^/]*@)?([^/]*)", redact(channel))
    source = f"{_CHANNEL} at {host[1] or channel}" if host else _CHANNEL
    with contextlib.ExitStack() as stack:
        bars = []

        def on_line(line: str) -> bool:
            match = re.fullmatch(r"(size|done) (\d+)", line)
            if match and match[1] == "size":
                job.announce(source, int(match[2]), exact=True)
                bars.append(stack.enter_context(console.progress(int(match[2]))))
            elif match:
                bars[0](int(match[2]), job.what)
            return bool(match)

        command = command_for("fatwood.toolchain.install.conda_worker")
        # In the environment, since other users can read a command line and a mirror's address may hold a password.
        job.run(command, on_line, _MIRROR, FATWOOD_ORDER=json.dumps(order), **network_variables(condarc))
    shutil.rmtree(prefix / "conda-meta", ignore_errors=True)
    return prefix


def conda_settings() -> dict[str, Any]:
    """The user's .condarc files, later ones winning. One that conda couldn't read either is left out."""
    merged: dict[str, Any] = {}
    for path in _condarc_paths():
        with contextlib.suppress(OSError, ValueError, yaml.YAMLError):
            content = yaml.safe_load(Path(os.path.expanduser(path)).read_bytes())
            merged.update(content if isinstance(content, dict) else {})
    return merged


def _condarc_paths() -> Iterator[str]:
    yield from ("/etc/conda/.condarc", "/etc/conda/condarc")
    if conda := os.environ.get("CONDA_EXE"):
        yield os.path.join(os.path.dirname(os.path.dirname(conda)), ".condarc")
    yield from ("~/.config/conda/.condarc", "~/.conda/.condarc", "~/.condarc", "~/.mambarc")
    if prefix := os.environ.get("CONDA_PREFIX"):
        yield os.path.join(prefix, ".condarc")
    if named := os.environ.get("CONDARC"):
        yield named


def channel_from(condarc: dict[str, Any]) -> str:
    if named := settings.CONDA_CHANNEL.get():
        return named
    listed = (str(channel).rstrip("/") for channel in _setting(condarc, "channels", list))
    if address := next((channel for channel in listed if channel.endswith(f"/{_CHANNEL}")), None):
        return os.path.expandvars(address)
    custom = _setting(condarc, "custom_channels", dict).get(_CHANNEL)
    base = custom or os.environ.get("CONDA_CHANNEL_ALIAS") or _setting(condarc, "channel_alias", str)
    return os.path.expandvars(f"{str(base).rstrip('/')}/{_CHANNEL}") if base else _CHANNEL


def network_variables(condarc: dict[str, Any]) -> dict[str, str]:
    """conda's proxy and certificate settings, in the form that rattler reads. The environment's own win."""
    proxies = _setting(condarc, "proxy_servers", dict)
    bundles = (_setting(condarc, "ssl_verify", str), os.environ.get("REQUESTS_CA_BUNDLE", ""))
    variables = {
        "HTTP_PROXY": proxies.get("http"),
        "HTTPS_PROXY": proxies.get("https"),
        "SSL_CERT_FILE": next(filter(os.path.isfile, bundles), None),
    }
    return {
        name: str(value) for name, value in variables.items() if value and not os.environ.keys() & {name, name.lower()}
    }


def _setting(condarc: dict[str, Any], name: str, kind: type) -> Any:
    value = condarc.get(name)
    return value if isinstance(value, kind) else kind()
