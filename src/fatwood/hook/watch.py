"""Waits for torch's builder to be imported, and patches it then.

This runs at every start of Python, so it imports nothing new. Python 3.4 must be able to read it, to be told that
it is too old.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType
    from typing import Any

BUILDER = "torch.utils.cpp_extension"
ENGINE_VARIABLE = "FATWOOD_ENGINE"


def start(engine: str = "") -> None:
    """`engine` says how to reach fatwood where the environment doesn't; see `client.Engine`."""
    engine = os.environ.get(ENGINE_VARIABLE) or engine
    if not engine or any(hasattr(finder, "fatwood_engine") for finder in sys.meta_path):
        return
    watcher = _Watcher(engine)
    sys.meta_path.insert(0, watcher)
    sys.excepthook = watcher.report_uncaught
    if BUILDER in sys.modules:
        watcher.patch(sys.modules[BUILDER])
    # From a .pth file, the module path is not complete yet. `site` looks for sitecustomize when it is.
    if "sitecustomize" in sys.modules or not getattr(
        getattr(sys.modules.get("site"), "__spec__", None), "_initializing", 0
    ):
        watcher.expect("sitecustomize")


class _Watcher:
    def __init__(self, engine: str) -> None:
        self.fatwood_engine = engine
        self._excepthook = sys.excepthook
        self._awaited = {"sitecustomize", "pip._internal"} if sys.version_info >= (3, 7) else set()

    def expect(self, name: str) -> None:
        """Each of these imports marks a moment: the program is about to start, or it turns out to be pip."""
        if name not in self._awaited:
            return
        self._awaited.remove(name)
        if name == "sitecustomize":
            self.begin()
        else:
            from .installer.pip.patch import watch_pip

            watch_pip(self.fatwood_engine)

    def begin(self) -> None:
        from .installer.startup import begin

        begin(self.fatwood_engine)

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "Any":
        awaits_site = name == "sitecustomize" and name in self._awaited
        if name != BUILDER and not awaits_site:
            self.expect(name)
            return None
        others = (finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if awaits_site:
            self._awaited.remove(name)
            if spec is None or not hasattr(spec.loader, "exec_module"):
                self.begin()
            else:  # pip isolates a build through a sitecustomize, which rewrites the module path
                spec.loader = _SiteLoader(spec.loader, self)  # type: ignore[assignment]
        elif spec is not None:
            spec.loader = _PatchingLoader(spec.loader, self)  # type: ignore[assignment]
        return spec

    def patch(self, builder: "ModuleType") -> None:
        if sys.version_info < (3, 7):  # noqa: UP036
            sys.stderr.write("fatwood: this Python is older than 3.7, so torch's own builder is used\n")
            return
        from .torch.patch import patch_builder

        patch_builder(builder, self.fatwood_engine)

    def report_uncaught(self, kind: "Any", error: BaseException, traceback: "Any") -> None:
        self._excepthook(kind, error, traceback)
        if isinstance(error, (ImportError, OSError)) and sys.version_info >= (3, 7):
            from .import_errors import explain_uncaught

            explain_uncaught(error, self.fatwood_engine)


class _WrappingLoader:
    def __init__(self, loader: "Any", watcher: _Watcher) -> None:
        self._loader = loader
        self._watcher = watcher

    def __getattr__(self, name: str) -> "Any":
        return getattr(self._loader, name)


class _SiteLoader(_WrappingLoader):
    def exec_module(self, module: "ModuleType") -> None:
        try:
            self._loader.exec_module(module)
        finally:
            self._watcher.begin()


class _PatchingLoader(_WrappingLoader):
    def exec_module(self, module: "ModuleType") -> None:
        import logging

        # The builder warns about the toolkit that it found itself, which is not the one that will be used.
        logger = logging.getLogger(BUILDER)
        disabled, logger.disabled = logger.disabled, True
        vars(module)["print"] = lambda *words, **options: None  # as older releases do it
        try:
            self._loader.exec_module(module)
        finally:
            logger.disabled = disabled
            del vars(module)["print"]
        self._watcher.patch(module)
