"""Runs uv for the user. It is no Python, so what the hook does within pip is done here from outside."""

from __future__ import annotations

import os
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from fatwood.commands.install import arguments, outcome, uv_cache, uv_torch
from fatwood.commands.install.environment import Environment
from fatwood.commands.install.uv_target import ELSEWHERE, NO_CACHE, subcommand, target_of, with_configured
from fatwood.commands.install.uv_torch import BUILD_CONSTRAINTS, CONSTRAINTS, EXCLUDES, OPTIONS_OF, BuildStandIns, Call
from fatwood.hook import notices
from fatwood.hook.installer.facts import names_torch
from fatwood.hook.installer.pip.keep_torch import kept, other_torch
from fatwood.hook.installer.relay import Relay
from fatwood.util import console

# The options that also govern build requirements.
_SOURCES = (
    *("--index", "--default-index", "-i", "--index-url", "--extra-index-url", "-f", "--find-links", "--no-index"),
    *("--index-strategy", "--keyring-provider", "--exclude-newer", "--allow-insecure-host", "--trusted-host"),
    *("--offline", "--cert", "--native-tls", "--system-certs", "--config-file", "--no-config", "--cache-dir"),
    *("--directory", "--project", "--no-cache", "--no-cache-dir", "--refresh", "--refresh-package"),
    *("--exclude-newer-package", "--no-build"),
)
_FETCHES_AGAIN = ("-U", "--upgrade", "--reinstall", "--force-reinstall")
_LISTS = ("-r", "--requirement", "--requirements", "--override", "--overrides", *sum(OPTIONS_OF.values(), ()))
_FAILURE = re.compile(r"(?:\x1b\[[\d;]*m|\s)*(?:error\b|×)")
_BUILD_FAILED = re.compile("Failed to build|build backend returned an error|Failed to resolve requirements from")


def run_install(uv: str, words: Sequence[str]) -> int:
    """In this process's environment, which has the hook."""
    with Relay():
        status, last_words = _Install(uv, words).run()
    if last_words:
        notices.show(last_words)
    return status


class _Install:
    def __init__(self, uv: str, words: Sequence[str]) -> None:
        self._uv = uv
        words, self._input = _repeatable(words)
        self._words = words = with_configured(uv, words, os.environ)
        self._environment = target_of(uv, words, os.environ)
        self._lent: dict[str, str] = self._environment.lent_versions if self._environment else {}
        self._elsewhere = _other_folder(words, self._environment)
        named = arguments.values(words, "", "-P", "--upgrade-package", "--reinstall-package")
        self._keeps = (
            bool(self._lent)
            and subcommand(words) == ["pip", "install"]
            and not self._elsewhere
            and not any(map(names_torch, named))
        )
        self._torch_was_asked_for = False

    def run(self) -> tuple[int, str]:
        """Return uv's status, and fatwood's last words."""
        notices.update_state(keeps=self._keeps)
        notices.offer_command(self._tool_command())
        variables = {"UV_NO_PROGRESS": "1"}  # its bars would write over the notices
        if self._elsewhere:  # what lands there is not looked over
            variables["UV_NO_CACHE"] = "1"
        before = uv_cache.installed(self._environment)
        status, output = self._install(Call(self._words, variables), self._environment)
        if status == 0 and not self._elsewhere:
            status, output = self._rebuild_doubtful(Call(self._words, {**variables, "UV_NO_CACHE": "1"}), before)
        if status:
            return status, self._explain(output)
        if self._elsewhere and (mismatch := self._mismatch(self._elsewhere)):
            return 1, f"fatwood: {mismatch}"
        if self._keeps and self._environment and self._concerns_torch(self._environment, before):
            return 0, f"fatwood: {kept(self._lent['torch'])}"
        return 0, ""

    def _tool_command(self) -> list[str]:
        sources = [word for item in arguments.parse(self._words) if item.option in _SOURCES for word in item.words]
        files = (
            arguments.values(self._words, *OPTIONS_OF[BUILD_CONSTRAINTS])
            or os.environ.get(BUILD_CONSTRAINTS, "").split()
        )
        command = [self._uv, "pip", "install", *sources, *(f"--constraint={path}" for path in files)]
        if arguments.values(self._words, "-n"):
            command.append("--no-cache")
        if arguments.values(self._words, *_FETCHES_AGAIN) and not {"--offline", "--refresh"} & set(sources):
            command.append("--refresh")
        return command

    def _install(self, call: Call, environment: Environment | None) -> tuple[int, str]:
        notices.update_state(lender=environment and environment.lender)
        # uv's project commands take build constraints from pyproject.toml alone.
        takes_constraints = subcommand(self._words)[0] == "pip"
        stand_ins = BuildStandIns(environment.lent_versions if environment and takes_constraints else {})
        while True:
            caches = not (call.variables.get("UV_NO_CACHE") or arguments.values(call.words, *NO_CACHE))
            notices.update_state(caches=caches)
            attempt = (
                call.with_list(BUILD_CONSTRAINTS, uv_torch.stand_ins(stand_ins.versions))
                if stand_ins.versions
                else call
            )
            status, output, failure = self._attempt(attempt)
            if status and caches and notices.records("unpinned"):  # A build has stopped, to keep that out of the cache.
                call = Call(call.words, {**call.variables, "UV_NO_CACHE": "1"})
            elif status == 0 or not stand_ins.fit(output):
                _show(failure)
                return status, output

    def _attempt(self, call: Call) -> tuple[int, str, str]:
        """A constraint keeps torch, and the resolver then picks the torchvision that fits.

        It won't do where uv would fetch that very version again: where told to, and where torch is the base Python's or
        comes by a `.pth` file, which uv does not see. There a dry run against stand-ins chooses the versions, and the
        real run installs those, with torch left out.
        """
        environment = self._environment
        if not self._keeps or environment is None or environment.torch is None:
            return self._call(call)
        unseen = os.path.realpath(environment.torch["folder"]) != os.path.realpath(environment.site)
        fetches_again = arguments.values(call.words, *_FETCHES_AGAIN)
        is_exact = arguments.values(call.words, "--exact")  # it would remove what is left out
        constraint = f"torch=={self._lent['torch']}"
        if not unseen and (is_exact or not fetches_again):
            return self._call(call.with_list(CONSTRAINTS, [constraint]))
        named = " ".join(arguments.values(call.words, ""))
        left_out = {name: version for name, version in self._lent.items() if name == "torch" or name not in named}
        trial = _as_dry_run(call).with_list(CONSTRAINTS, uv_torch.stand_ins(left_out))
        status, output, failure = self._call(trial, is_silent=True)
        if status and ("No solution found" in output or _BUILD_FAILED.search(output)):
            return status, output, failure
        plan = uv_torch.planned(output)
        self._torch_was_asked_for = "torch" in plan or status != 0
        unchanged = (
            {name: f"=={version}" for name, version in environment.dependents_of_torch().items()} if status == 0 else {}
        )
        pins = [name + pin for name, pin in (unchanged | plan).items() if pin]
        return self._call(call.with_list(CONSTRAINTS, [constraint, *pins]).with_list(EXCLUDES, left_out))

    def _rebuild_doubtful(self, uncached: Call, before: uv_cache.Installed) -> tuple[int, str]:
        after = self._environment if self._keeps else target_of(self._uv, self._words, os.environ)
        if after is None or after.torch is None:
            return 0, ""
        replaced = self._environment is not None and after.torch != self._environment.torch
        stale = uv_cache.doubtful(after, before, [] if replaced else notices.records("built"))
        if not stale:
            return 0, ""
        why = "torch has changed since" if replaced else "what uv had in its cache may be for another torch"
        console.say(f"building {', '.join(stale)} again: {why}")
        _show(self._call(Call(["pip", "uninstall", "--quiet", "--python", after.python, *stale]))[2])
        return self._install(uncached, after)

    def _concerns_torch(self, environment: Environment, before: uv_cache.Installed) -> bool:
        """Return whether torch was among the requirements of a command that would otherwise have been free to change it."""
        return (
            self._torch_was_asked_for
            or bool(arguments.values(self._words, "--exact"))
            or uv_cache.brought_dependent_of_torch(environment, before)
        )

    def _mismatch(self, folder: Path) -> str:
        """Return what is wrong, if another folder got a build for the environment's torch, and another torch with it."""
        built = notices.records("imported torch")
        records = [*folder.glob("torch-*.dist-info"), *folder.glob("[Ll]ib*/**/site-packages/torch-*.dist-info")]
        others = {record.name.removesuffix(".dist-info").partition("-")[2] for record in records} - {
            self._lent.get("torch")
        }
        if not (self._lent and built and others):
            return ""
        return other_torch((notices.records("built") or ["a package"])[0], self._lent["torch"], max(others))

    def _explain(self, output: str) -> str:
        if _BUILD_FAILED.search(output):
            return outcome.last_words(output)
        refusal = uv_torch.refusal(output, self._lent["torch"]) if self._keeps else ""
        return refusal and f"fatwood: {refusal}"

    def _call(self, call: Call, is_silent: bool = False) -> tuple[int, str, str]:
        """Return uv's status, all that it said, and its report of a failure, which alone has not been shown."""
        said: list[str] = []
        failure: list[str] = []
        with (
            open(self._input or os.devnull, "rb") as given,
            subprocess.Popen(
                [self._uv, *call.words],
                env={**os.environ, **call.variables},
                stdin=given if self._input else None,
                stdout=subprocess.DEVNULL if is_silent else None,
                stderr=subprocess.PIPE,
            ) as process,
        ):
            assert process.stderr is not None
            handler = signal.signal(signal.SIGTERM, lambda *_: process.terminate())
            for line in (raw.decode(errors="replace") for raw in process.stderr):
                said.append(line)
                if failure or _FAILURE.match(line):
                    failure.append(line)
                elif not is_silent:
                    _show(line)
        signal.signal(signal.SIGTERM, handler)
        status = process.returncode if process.returncode >= 0 else 128 - process.returncode
        return status, "".join(said), "".join(failure)


def _show(text: str) -> None:
    if text and not notices.send("line", text.rstrip("\r\n")):
        sys.stderr.write(text)


def _as_dry_run(call: Call) -> Call:
    """Return a call that prints its plan as plain text, whatever the user has asked of the real one."""
    words = arguments.without(
        call.words, "--quiet", "--dry-run", "--check", "--color", "--output-format", "--require-hashes"
    )
    words = [
        re.sub("q", "", word) if re.fullmatch(r"-[qnU]+", word) else word
        for word in words
        if not re.fullmatch("-q+", word)
    ]
    return Call(words, call.variables).with_options("--dry-run", "--color=never")


def _other_folder(words: Sequence[str], environment: Environment | None) -> Path | None:
    """Return the folder that uv installs into, if it is not the environment."""
    named = arguments.values(words, *ELSEWHERE)
    if not named:
        return None
    folder = Path(*arguments.values(words, "--directory")[-1:], named[-1]).resolve()
    is_own = environment and folder in (Path(environment.site).resolve(), Path(environment.prefix).resolve())
    return None if is_own else folder


def _repeatable(words: Sequence[str]) -> tuple[list[str], Path | None]:
    """uv may be run more than once, and a pipe can be read only once. Return the arguments, and the standard input."""

    def saved(content: bytes) -> Path:
        path = Path(tempfile.mkdtemp(dir=notices.state()["folder"]), "requirements.txt")
        path.write_bytes(content)
        return path

    result: list[str] = []
    given = None
    for option, value, original in arguments.parse(words):
        is_list = option in _LISTS or (not option and subcommand(words) == ["pip", "sync"])
        if is_list and value in ("-", "/dev/stdin"):
            given = given or saved(sys.stdin.buffer.read())
        elif is_list and Path(value).is_fifo():
            result += [*original[:-1], original[-1].removesuffix(value) + str(saved(Path(value).read_bytes()))]
            continue
        result += original
    return result, given
