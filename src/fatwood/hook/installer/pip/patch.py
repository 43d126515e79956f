"""Patches a running pip, 20.3 or later, so that it builds against the environment's torch and shows fatwood's notices."""

from __future__ import annotations

import os
import sys
from typing import Any

from ... import notices
from ...client import BuildError, say
from ..engine import InstallEngine
from ..facts import lender_facts, names_torch
from ..import_system import after_import
from ..relay import Relay
from ..tools import drop_tools
from .api import internal, is_known
from .isolation import offer_stand_ins, reach_isolated_builds
from .keep_torch import TorchKeeper, avoid_wheel_cache, kept

_BUILD_MODULE = __name__.rsplit(".", 2)[0] + ".build"  # It is imported only in a build.
_BUILDING_COMMANDS = ("install", "wheel", "download", "lock")


def watch_pip(engine_address: str) -> None:
    """Called as pip begins to load."""
    if not notices.state().get("off"):
        if _BUILD_MODULE not in sys.modules:  # Within a build, setup.py imports pip only to read requirements.
            drop_tools()
        after_import("pip._internal.cli.base_command", lambda module: _patch(module.Command, engine_address))


def _patch(command_class: Any, engine_address: str) -> None:
    main = command_class.main

    def hooked_main(command: Any, arguments: list[str]) -> Any:
        if getattr(command, "name", None) not in _BUILDING_COMMANDS:
            return main(command, arguments)
        if not is_known(command):
            version = sys.modules["pip"].__version__
            say(f"pip {version} is unknown to fatwood: its isolated builds don't get your torch, and it may replace it")
            return main(command, arguments)
        with Relay():
            run = _Run(command, engine_address)
            status = main(command, arguments)
            last_words = run.last_words(status)
        if last_words:
            notices.show(last_words)
        return status

    command_class.main = hooked_main


class _Run:
    """One pip command. All that it needs is imported now: pip refuses imports once it has changed the environment."""

    def __init__(self, command: Any, engine_address: str) -> None:
        known = notices.state()
        self._command = command
        self._engine = InstallEngine(engine_address)
        self._own = known.get("own", False)  # started by `fatwood install`
        self._for_build = known.get("for_build", False)
        self._lender = known.get("lender") if self._for_build else lender_facts()
        self._keeper: TorchKeeper | None = None
        self._output: list[str] = []  # of the programs that pip runs
        self._failed = False  # one of them did, and the output is its
        self._get_requirements = command.get_requirements
        notices.update_state(own=False, for_build=False, lender=self._lender)
        avoid_wheel_cache()
        reach_isolated_builds(engine_address)
        self._keep_output()
        spinners = internal("cli.spinners")
        spinners.InteractiveSpinner = spinners.NonInteractiveSpinner  # it leaves its line open, and notices need one
        command.get_requirements = self._requirements
        if self._own:
            command.parser.error = _refuse

    def _requirements(self, arguments: list[str], options: Any, finder: Any, *others: Any, **keywords: Any) -> Any:
        requirements = self._get_requirements(arguments, options, finder, *others, **keywords)
        if self._own == "offline":  # now, since a requirements file may have named an index
            finder.search_scope.index_urls.clear()
            finder.find_links[:] = [link for link in finder.find_links if not link.startswith(("http:", "https:"))]
        if self._for_build:
            offer_stand_ins(finder)
        elif self._lender and "inprocess-build-deps" in options.features_enabled:
            options.features_enabled.remove(
                "inprocess-build-deps"
            )  # one finder can't both offer and hide the stand-ins
        notices.offer_command(_tool_command(options, finder))
        notices.update_state(keeps=False, caches=False)
        if self._lender and self._command.name == "install" and not self._for_build and not _only_resolves(options):
            self._keeper = TorchKeeper(self._lender["versions"]["torch"])
            if _installs_elsewhere(options, self._lender["folder"]):
                self._keeper.refuse_builds_beside_a_new_torch(elsewhere=True)
            elif any(map(names_torch, arguments)):
                self._keeper.refuse_builds_beside_a_new_torch(elsewhere=False)
            else:
                notices.update_state(keeps=True)
                requirements.append(self._keeper.constraint())
        return requirements

    def _keep_output(self) -> None:
        logger = internal("utils.logging").subprocess_logger
        level = "verbose" if hasattr(logger, "verbose") else "debug"
        log = getattr(logger, level)

        def keep(line: Any, *arguments: Any, **keywords: Any) -> None:
            if line == "Running command %s" and not self._failed:
                self._output.clear()
            elif not arguments and not self._failed:
                self._output.append(str(line))
            log(line, *arguments, **keywords)

        def note_failure(record: Any) -> bool:
            if record.levelname == "ERROR" and not self._failed:
                self._failed = True
                self._output.append("error: subprocess-exited-with-error")  # pip's words, by which a log shows failure
            return True

        setattr(logger, level, keep)
        logger.addFilter(note_failure)

    def last_words(self, status: int) -> str:
        """Nothing where no build failed and torch played no part: pip's own message says it all."""
        keeper = self._keeper
        if not status:
            return f"fatwood: {kept(keeper.version)}" if keeper and keeper.was_asked_for else ""
        if keeper and keeper.refusal:
            return f"fatwood: {keeper.refusal}"
        if not self._failed or self._for_build:
            return ""
        try:
            return str(self._engine.about("last_words", output="\n".join(self._output)))
        except BuildError as error:
            return f"fatwood: {error}"


def _only_resolves(options: Any) -> bool:
    """A dry run that writes a report, or ignores what is installed, describes some other environment."""
    return bool(getattr(options, "dry_run", False) and (options.ignore_installed or options.json_report_file))


def _installs_elsewhere(options: Any, torch_folder: str) -> bool:
    """With --prefix or --root alone, pip still uninstalls the environment's packages to make way for others."""
    if options.target_dir:
        return bool(os.path.realpath(options.target_dir) != os.path.realpath(torch_folder))
    if options.prefix_path and os.path.realpath(options.prefix_path) == os.path.realpath(sys.prefix):
        return False
    return bool(options.ignore_installed and (options.prefix_path or options.root_path not in (None, os.sep)))


def _tool_command(options: Any, finder: Any) -> list[str]:
    """Return this pip, with the options that it would give to the installation of a build requirement."""
    folder = os.path.dirname(sys.modules["pip"].__file__ or "")
    runner = os.path.join(folder, "__pip-runner__.py")
    command = [sys.executable, runner if os.path.isfile(runner) else folder, "install"]
    indexes = list(finder.index_urls)
    command += [f"--index-url={indexes[0]}"] if indexes else ["--no-index"]
    command += [f"--cache-dir={options.cache_dir}"] if options.cache_dir else ["--no-cache-dir"]
    switches = {"--pre": getattr(options, "pre", False), "--prefer-binary": getattr(options, "prefer_binary", False)}
    cutoff = getattr(finder, "uploaded_prior_to", None)
    repeated = {
        "--extra-index-url": indexes[1:],
        "--find-links": finder.find_links,
        "--trusted-host": finder.trusted_hosts,
        "--constraint": getattr(options, "build_constraints", None) or [],
        "--no-binary": sorted(finder.format_control.no_binary),
        "--only-binary": sorted(finder.format_control.only_binary),
        "--uploaded-prior-to": [cutoff and cutoff.isoformat()],
        "--cert": [options.cert],
        "--client-cert": [options.client_cert],
        "--proxy": [options.proxy],
    }
    command += [option for option, is_given in switches.items() if is_given]
    return command + [f"{option}={value}" for option, values in repeated.items() for value in values if value]


def _refuse(message: str) -> None:
    print(f"fatwood: {message} (install takes pip's arguments: see `pip install --help`)", file=sys.stderr)
    sys.exit(2)
