"""Checks that packages without torch give the same wheel with fatwood as without, under `run` and `enable`.

Each source release is built by pip and by uv in an environment whose packages would change the wheel if they leaked
into the build: a torch, an old Cython and setuptools-scm. The releases and their build tools come from the package
index.
"""

from __future__ import annotations

import argparse
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
import venv
import zipfile
from pathlib import Path

from fatwood.hook.installer.stand_ins import write_stand_in

RELEASES = {
    "six==1.16.0": "setuptools",
    "docopt==0.6.2": "setuptools",
    "markupsafe==2.1.5": "setuptools, C",
    "wrapt==1.16.0": "setuptools, C",
    "lru-dict==1.3.0": "setuptools, C",
    "cymem==2.0.11": "Cython, C++",
    "fastrlock==0.8.3": "Cython",
    "pluggy==1.5.0": "setuptools-scm",
    "zipp==3.21.0": "setuptools-scm",
    "attrs==24.2.0": "hatch",
    "iniconfig==2.0.0": "hatch",
    "termcolor==2.5.0": "hatch",
    "idna==3.10": "flit",
    "tomli==2.0.2": "flit",
    "tomlkit==0.13.2": "poetry",
    "pastel==0.2.1": "poetry",
    "unearth==0.17.2": "pdm",
    "meson-python==0.17.1": "meson",
    "nanobind==2.4.0": "scikit-build-core",
    "rusty==1": "maturin",
}
# Real maturin releases need a registry of crates, so this one is made here.
_RUSTY = {
    "pyproject.toml": '[build-system]\nrequires = ["maturin"]\nbuild-backend = "maturin"\n',
    "Cargo.toml": '[package]\nname = "rusty"\nversion = "1.0.0"\nedition = "2021"\n',
    "src/main.rs": 'fn main() { println!("rusty"); }\n',
}
FATWOOD = [sys.executable, "-m", "fatwood"]
# These files hold the build's folder or its time, or the digests of files that do, so they are not compared.
_VOLATILE = ("RECORD", "direct_url.json", "uv_cache.json", ".cyclonedx.json")


class Bench:
    """A bench builds releases in one venv, with fatwood and without."""

    def __init__(self, folder: Path, pip: str) -> None:
        self._folder = folder
        self._python = str(folder / "venv" / "bin" / "python")
        self._uv = shutil.which("uv", path=os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()]))
        venv.create(folder / "venv", with_pip=True, symlinks=True)
        torch = write_stand_in(str(folder), "torch", "2.0.0")
        with zipfile.ZipFile(torch, "a") as wheel:
            wheel.writestr("torch/__init__.py", "")
        self._run(self._python, "-m", "pip", "install", "--upgrade", pip, torch, "Cython<3", "setuptools-scm")

    def _run(self, *command: str | Path) -> None:
        # Without debugging information and assertions, a library doesn't name the temporary folders of its build.
        variables = {
            "CFLAGS": "-O0 -g0 -DNDEBUG",
            "CARGO_TARGET_DIR": str(self._folder / "cargo"),
            "SOURCE_DATE_EPOCH": "1700000000",
        }
        subprocess.run(
            command, env=os.environ | variables, capture_output=True, text=True, check=True, cwd=self._folder
        )

    def differences(self, release: str, installer: str) -> list[str]:
        """Return a line such as `run: six.py` for each file that differs from the build without fatwood."""
        sdist = self._download(release)
        plain, under_run = self._build(sdist, installer), self._build(sdist, installer, *FATWOOD, "run")
        self._run(*FATWOOD, "enable", "--python", self._python)
        try:
            enabled = self._build(sdist, installer)
        finally:
            self._run(*FATWOOD, "disable", "--python", self._python)
        return [
            f"{mode}: {name}"
            for mode, files in (("run", under_run), ("enable", enabled))
            for name in sorted({*plain, *files})
            if plain.get(name) != files.get(name)
        ]

    def _download(self, release: str) -> Path:
        name = release.partition("==")[0]
        folder = self._folder / "sdists" / name
        if name == "rusty":
            for path, text in _RUSTY.items():
                (folder / name / path).parent.mkdir(parents=True, exist_ok=True)
                (folder / name / path).write_text(text)
            return Path(shutil.make_archive(str(folder / name), "gztar", folder, name))
        if not any(folder.glob("*")):
            self._run(self._python, "-m", "pip", "download", "--no-deps", "--no-binary", name, "-d", folder, release)
        return next(folder.iterdir())

    def _build(self, sdist: Path, installer: str, *prefix: str) -> dict[str, str]:
        """Return the digest of each file of the wheel. The sources are unpacked afresh, so that no cache has a wheel."""
        source, output = self._folder / "source", self._folder / "output"
        for folder in (source, output):
            shutil.rmtree(folder, ignore_errors=True)
        shutil.unpack_archive(sdist, source)
        (project,) = source.iterdir()
        if installer == "pip":
            self._run(*prefix, self._python, "-m", "pip", "wheel", "--no-deps", "-w", source, project)
            shutil.unpack_archive(next(source.glob("*.whl")), output, "zip")
        else:
            options = ["--python", self._python, "--no-deps", "--target", output]
            self._run(*prefix, str(self._uv), "pip", "install", *options, project)
        files = (path for path in output.rglob("*") if path.is_file() and not path.name.endswith(_VOLATILE))
        return {str(path.relative_to(output)): hashlib.sha256(path.read_bytes()).hexdigest() for path in files}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="the packages to build; all twenty by default")
    parser.add_argument("--pip", default="pip", help="the requirement for pip, such as pip==23.3.2")
    parser.add_argument("--installer", choices=["pip", "uv"], action="append", help="use only this installer")
    options = parser.parse_args()
    releases = [release for release in RELEASES if not options.names or release.partition("==")[0] in options.names]
    if len(releases) < len(set(options.names)):
        parser.error(f"the packages are {', '.join(RELEASES)}")
    failures = 0
    with tempfile.TemporaryDirectory(prefix="fatwood-ordinary-") as folder:
        bench = Bench(Path(folder), options.pip)
        for release in releases:
            for installer in options.installer or ["pip", "uv"]:
                try:
                    found = bench.differences(release, installer)
                except subprocess.CalledProcessError as error:
                    print(error.stdout, error.stderr, sep="\n", file=sys.stderr)
                    found = [f"`{' '.join(map(str, error.cmd))}` failed"]
                if found:
                    failures += 1
                print(f"{release} ({RELEASES[release]}), {installer}: {', '.join(found) or 'same'}", flush=True)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
