"""Fetches packages from conda-forge. rattler solves and unpacks them in a process of its own.

fatwood may be running inside the user's program, where rattler's threads and event loop have no place.
"""

from __future__ import annotations

import contextlib
import json
import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from fatwood.toolchain import probe_cache
from fatwood.toolchain.install.job import InstallJob
from fatwood.toolchain.select.offers import conda_platform
from fatwood.util import console, settings
from fatwood.util.own_python import command_for
from fatwood.util.redact import redact

_CHANNEL = "conda-forge"
_MIRROR_HINT = "name a mirror of conda-forge with FATWOOD_CONDA_CHANNEL"


def fetch(job: InstallJob, specs: Sequence[str], only: str = "") -> Path:
    """Install the specs into a new prefix and return it.

    If `only` is given, it is a pattern for the names to keep among the packages that the solver picks.
    """
    environment = os.environ
    prefix, condarc = job.scratch / "prefix", read_condarc(environment)
    channel = channel_from(condarc, environment)
    # rattler writes the channel's address into its copy of the index, and into its record of each package.
    index = probe_cache.root() / "index" if redact(channel) == channel else job.scratch / "index"
    request = {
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
                bars[0](int(match[2]), job.label)
            return bool(match)

        command = command_for("fatwood.toolchain.install.conda_worker")
        # The request goes in a variable, since it may hold a password and other users can read a command line.
        job.run(
            command,
            on_line,
            _MIRROR_HINT,
            FATWOOD_CONDA_REQUEST=json.dumps(request),
            **_network_variables(condarc, environment),
        )
    shutil.rmtree(prefix / "conda-meta", ignore_errors=True)
    return prefix


def read_condarc(environment: Mapping[str, str]) -> dict[str, Any]:
    """Return the merged settings of the user's .condarc files, of which later ones win.

    A file that conda couldn't read either is left out.
    """
    merged: dict[str, Any] = {}
    for path in _condarc_paths(environment):
        with contextlib.suppress(OSError, ValueError, yaml.YAMLError):
            content = yaml.safe_load(Path(os.path.expanduser(path)).read_bytes())
            merged.update(content if isinstance(content, dict) else {})
    return merged


def _condarc_paths(environment: Mapping[str, str]) -> Iterator[str]:
    yield from ("/etc/conda/.condarc", "/etc/conda/condarc")
    if conda := environment.get("CONDA_EXE"):
        yield os.path.join(os.path.dirname(os.path.dirname(conda)), ".condarc")
    yield from ("~/.config/conda/.condarc", "~/.conda/.condarc", "~/.condarc", "~/.mambarc")
    if prefix := environment.get("CONDA_PREFIX"):
        yield os.path.join(prefix, ".condarc")
    if named := environment.get("CONDARC"):
        yield named


def channel_from(condarc: dict[str, Any], environment: Mapping[str, str]) -> str:
    """Return the address of the user's mirror of conda-forge, or just "conda-forge" if there is no mirror."""
    if named := settings.CONDA_CHANNEL.get():
        return named
    listed = (str(channel).rstrip("/") for channel in _setting(condarc, "channels", list))
    if address := next((channel for channel in listed if channel.endswith(f"/{_CHANNEL}")), None):
        return os.path.expandvars(address)
    custom = _setting(condarc, "custom_channels", dict).get(_CHANNEL)
    base = custom or environment.get("CONDA_CHANNEL_ALIAS") or _setting(condarc, "channel_alias", str)
    return os.path.expandvars(f"{str(base).rstrip('/')}/{_CHANNEL}") if base else _CHANNEL


def _network_variables(condarc: dict[str, Any], environment: Mapping[str, str]) -> dict[str, str]:
    """Return conda's proxy and certificate settings as the variables that rattler reads, unless those are set."""
    proxies = _setting(condarc, "proxy_servers", dict)
    bundles = (_setting(condarc, "ssl_verify", str), environment.get("REQUESTS_CA_BUNDLE", ""))
    variables = {
        "HTTP_PROXY": proxies.get("http"),
        "HTTPS_PROXY": proxies.get("https"),
        "SSL_CERT_FILE": next(filter(os.path.isfile, bundles), None),
    }
    unset = (name for name in variables if not environment.keys() & {name, name.lower()})
    return {name: str(variables[name]) for name in unset if variables[name]}


def _setting(condarc: dict[str, Any], name: str, kind: type) -> Any:
    value = condarc.get(name)
    return value if isinstance(value, kind) else kind()
