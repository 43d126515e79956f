"""Installs that go wrong, from a small channel on a server of our own."""

import hashlib
import http.server
import io
import json
import os
import resource
import shutil
import socket
import subprocess
import sys
import tarfile
import threading

import pytest
from support import FATWOOD
from toolchain.support import fatwood, hide_programs, needs_nvcc, real_target, script, target_with

from fatwood.toolchain import Requirements, probe_cache, provide, provision
from fatwood.toolchain.candidate import Package
from fatwood.toolchain.install import install
from fatwood.toolchain.install.failure import classify_failure
from fatwood.util.errors import ToolchainError

pytestmark = pytest.mark.compiler

NAME = "driver-12.4"  # a package with one source, so that no failure here falls back on a real registry
STUB = "targets/x86_64-linux/lib/stubs/libcuda.so"


def conda_package(name, files):
    index = {"name": name, "version": "12.4", "build": "0", "build_number": 0, "depends": [], "subdir": "noarch"}
    paths = [{"_path": path, "path_type": "hardlink"} for path in files]
    members = {**files, "info/index.json": json.dumps(index).encode()}
    members["info/paths.json"] = json.dumps({"paths_version": 1, "paths": paths}).encode()
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:bz2") as tar:
        for path, content in members.items():
            member = tarfile.TarInfo(path)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    content = archive.getvalue()
    return {**index, "size": len(content), "sha256": hashlib.sha256(content).hexdigest()}, content


class Channel(http.server.ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        packages = {"cuda-driver-dev": {STUB: bytes(3_000_000)}, "cuda-version": {}}
        built = {f"{name}-12.4-0.tar.bz2": conda_package(name, files) for name, files in packages.items()}
        self.files = {name: content for name, (_, content) in built.items()}
        self.index = {"packages": {name: record for name, (record, _) in built.items()}}
        self.trouble = None
        self.downloads = 0
        self.asked, self.release = threading.Event(), threading.Event()
        self.address = f"http://127.0.0.1:{self.server_port}"

    def handle_error(self, request, client_address):
        pass  # clients are killed on purpose


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        server, name = self.server, os.path.basename(self.path)
        body = server.files.get(name)
        if body:
            server.downloads += 1
            server.asked.set()
            if server.trouble == "stalls":
                server.release.wait(60)
            body = body[:-20] + bytes(20) if server.trouble == "damages" else body
        elif name == "repodata.json":
            body = json.dumps(server.index if "noarch" in self.path else {"packages": {}}).encode()
        if body is None or (server.trouble == "refuses" and name in server.files):
            return self.send_error(404 if body is None else 403)
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        return self.wfile.write(body if self.command == "GET" else b"")

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def channel(monkeypatch):
    with Channel() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.delenv("FATWOOD_OFFLINE")
        monkeypatch.setenv("FATWOOD_CONDA_CHANNEL", f"{server.address}/conda-forge")
        monkeypatch.setenv("PIP_INDEX_URL", f"{server.address}/simple")
        yield server
        server.release.set()
        server.shutdown()


def start_install(**options):
    return subprocess.Popen([*FATWOOD, "toolchain", "install", NAME], stderr=subprocess.PIPE, text=True, **options)


def stored():
    return sorted(
        path.name
        for folder in ("installed", "work")
        for path in (probe_cache.root() / folder).glob("*/")
        if path.is_dir()
    )


def test_install_list_and_remove(channel):
    output = fatwood("toolchain", "install", NAME).stderr
    assert f"installing driver for CUDA 12.4 from conda-forge at 127.0.0.1:{channel.server_port} (0.0 MB)" in output
    assert (probe_cache.root() / "installed" / NAME / STUB).stat().st_size == 3_000_000
    assert "installed already" in fatwood("toolchain", "install", NAME).stderr
    listing = fatwood("toolchain", "list", "--python", sys.executable).stdout
    assert f"{NAME}     3.0 MB" in listing
    assert shutil.which("c++") in listing
    assert fatwood("toolchain", "remove", NAME).returncode == 0
    assert stored() == []


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["remove", "../probes"], "is not a package name"),
        (["remove", "gcc-12"], "is not in the store, which holds nothing"),
        (["remove"], "is required"),
        (["install", "cuda-11.3"], "no source for cuda-11.3"),
        (["install", "cuda-12"], "no source for cuda-12"),
    ],
)
def test_bad_names_are_refused(arguments, words):
    done = fatwood("toolchain", *arguments)
    assert done.returncode == 2
    assert words in done.stderr


def test_offline_nothing_is_asked_for(channel, monkeypatch):
    monkeypatch.setenv("FATWOOD_OFFLINE", "1")
    assert "FATWOOD_OFFLINE is set" in fatwood("toolchain", "install", NAME).stderr
    assert channel.downloads == 0


def test_concurrent_installs_download_once(channel):
    channel.trouble = "stalls"
    with start_install() as first:
        assert channel.asked.wait(60)
        with start_install() as second:
            assert "waiting for another process" in second.stderr.readline()
            assert not (probe_cache.root() / "installed" / NAME).exists()
            channel.release.set()
            assert (first.wait(), second.wait()) == (0, 0)
    assert (channel.downloads, stored()) == (1, [NAME])


def test_a_killed_install_leaves_nothing_half_there(channel):
    channel.trouble = "stalls"
    with start_install() as killed:
        assert channel.asked.wait(60)
        killed.kill()
    channel.release.set()
    assert not (probe_cache.root() / "installed" / NAME).exists()
    assert fatwood("toolchain", "install", NAME).returncode == 0
    assert os.listdir(probe_cache.root() / "installed") == [NAME]


@pytest.mark.parametrize(
    ("trouble", "cause", "next_step"),
    [("refuses", "the download failed", "FATWOOD_CONDA_CHANNEL"), ("damages", "arrived damaged", "Try again")],
)
def test_a_failing_download_gives_the_cause_and_the_next_step(channel, trouble, cause, next_step):
    channel.trouble = trouble
    done = fatwood("toolchain", "install", NAME)
    assert done.returncode == 1
    assert cause in done.stderr.splitlines()[-2]
    assert next_step in done.stderr.splitlines()[-1]
    assert stored() == []


def test_a_proxy_is_used_and_its_failure_is_named(channel, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        for name in ("NO_PROXY", "no_proxy", "http_proxy"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("HTTP_PROXY", f"http://127.0.0.1:{deaf.getsockname()[1]}")
        output = fatwood("toolchain", "install", NAME).stderr
    assert "the download failed" in output
    assert "HTTPS_PROXY" in output
    assert channel.downloads == 0


def test_a_disk_that_is_full_beforehand_is_named_with_the_room_needed(channel, monkeypatch):
    usage = shutil.disk_usage("/")._replace(free=50_000_000)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    with pytest.raises(ToolchainError, match=r"the disk is full \(it needs about 440 MB, .* has 50 MB free\)\.\nFree"):
        install(Package("cuda", (13, 0)), real_target().python)
    assert stored() == []


def test_a_disk_that_fills_meanwhile_is_named(channel):
    with start_install(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, 1_000_000))) as process:
        output = process.stderr.read()
    assert "the disk is full" in output
    assert "FATWOOD_CACHE_DIR" in output
    assert stored() == []


def test_a_build_whose_toolkit_no_source_has_gets_every_candidate_and_the_cause(channel, tmp_path, monkeypatch):
    hide_programs(monkeypatch, tmp_path, "g++", "as", "ld")
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    with pytest.raises(ToolchainError) as raised:
        provide(Requirements(target_with(cuda=(13, 9)), cuda=True))
    *candidates, cause, next_step = str(raised.value).splitlines()
    assert "  No CUDA toolkit was found." in candidates
    assert cause.startswith("Could not install CUDA 13.9: it isn't offered there")
    assert "PIP_INDEX_URL" in next_step


@needs_nvcc
def test_a_build_goes_on_without_a_part_that_it_may_not_need(channel, capsys, monkeypatch):
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    toolchain = provide(Requirements(real_target(), cuda=True, cuda_headers=("npp.h",)))
    if not any(os.path.exists(f"{folder}/npp.h") for folder in toolchain.cuda.include_dirs):
        assert "Going on without it" in capsys.readouterr().err
        assert "lacks npp" in toolchain.warnings[0]


def test_a_compiler_that_does_not_run_once_installed_is_the_last_download(tmp_path, monkeypatch):
    def unpack(package, python, damaged):  # as on a disk that is mounted noexec
        script(probe_cache.root() / "installed" / str(package) / "bin/g++", "").chmod(0o644)

    hide_programs(monkeypatch, tmp_path)
    monkeypatch.delenv("FATWOOD_OFFLINE")
    monkeypatch.setattr(provision, "install", unpack)
    with pytest.raises(ToolchainError, match=r"Permission denied\n.*where programs may be run"):
        provide(Requirements(real_target()))
    assert len(stored()) == 1


def test_an_error_shows_no_password():
    output = "error sending request for url (http://me:secret@localhost/t/token/conda-forge/noarch/repodata.json)"
    assert "(http://****@localhost/t/****/conda-forge/" in str(classify_failure("it", output))


@pytest.mark.parametrize("address", ["http://me:hunter2@{}/conda-forge", "http://{}/t/hunter2/conda-forge"])
def test_a_channels_secret_is_neither_stored_nor_shown(channel, monkeypatch, address):
    monkeypatch.setenv("FATWOOD_CONDA_CHANNEL", address.format(f"127.0.0.1:{channel.server_port}"))
    done = fatwood("toolchain", "install", NAME)
    assert (done.returncode, "hunter2" in done.stderr) == (0, False)
    assert [path for path in probe_cache.root().rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()] == []


def test_installing_a_damaged_package_by_name_replaces_it(channel):
    fatwood("toolchain", "install", NAME)
    stub = probe_cache.root() / "installed" / NAME / STUB
    os.truncate(stub, 100)
    assert fatwood("toolchain", "install", NAME).returncode == 0
    assert (stub.stat().st_size, channel.downloads) == (3_000_000, 2)
