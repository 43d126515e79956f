"""Installs from a server on loopback that is laid out as NVIDIA's server of redistributable archives.

The archives hold stand-in files. `tools/matrix.py` installs a real nvcc 11.8 in the same way, and builds with it.
"""

import base64
import contextlib
import hashlib
import http.server
import io
import json
import os
import subprocess
import tarfile
import threading
import zipfile
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import FATWOOD
from toolchain.support import fatwood, hide_programs, real_target, target_with

from fatwood.commands.toolchain import install_for
from fatwood.fastpath.verify.programs import find_programs
from fatwood.toolchain import Requirements, probe_cache, provide, provision
from fatwood.toolchain.candidate import Package
from fatwood.toolchain.components import COMPONENTS
from fatwood.toolchain.install import InstallFailure, conda, install, mirror, wheels
from fatwood.toolchain.install.manifest import parse_manifest
from fatwood.toolchain.install.unpack import BadArchive, unpack
from fatwood.util.errors import ToolchainError, UsageError

pytestmark = pytest.mark.compiler

CUDA = Package("cuda", (11, 8))
NVCC = b"""#!/bin/sh
echo "Cuda compilation tools, release 11.8, V11.8.89 compute_35 compute_90"
"""
PROGRAMS = ("bin/nvcc", "bin/cudafe++", "bin/ptxas", "bin/fatbinary", "nvvm/bin/cicc")
# Bytes are a file's content, and a string is a link's target.
LINUX = {
    "cuda_nvcc": {**dict.fromkeys(PROGRAMS, NVCC), "bin/nvcc.profile": b"", "include/crt/host_config.h": b""},
    "cuda_cudart": {
        "include/cuda_runtime.h": b"",
        "lib/libcudart.so": "libcudart.so.11.0",
        "lib/libcudart.so.11.0": b"runtime",
    },
    "cuda_cccl": {"include/thrust/complex.h": b""},
    "cuda_cuobjdump": {"bin/cuobjdump": NVCC},
    "cuda_nvdisasm": {"bin/nvdisasm": NVCC},
    "libcublas": {"include/cublas_v2.h": b""},
    "libcusolver": {"include/cusolverDn.h": b""},
    "libcusparse": {"include/cusparse.h": b"", "lib/stubs/libcusparse.so": b"", "lib/libcusparse.so.11": b"large"},
}
WINDOWS = {
    "cuda_nvcc": {"bin/nvcc.exe": b"", "lib/x64/nvptxcompiler_static.lib": b""},
    "cuda_cudart": {"lib/cudart.lib": b""},  # The archives of CUDA 11.5 have no folder x64.
    "cuda_cccl": {"include/thrust/complex.h": b""},
    "libcublas": {"include/cublas_v2.h": b"", "lib/x64/cublas.lib": b"", "bin/cublas64_11.dll": b"large"},
}


def tar_xz(members):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:xz", preset=0) as tar:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            if isinstance(content, str):
                member.type, member.linkname = tarfile.SYMTYPE, content
                tar.addfile(member)
            else:
                member.size, member.mode = len(content), 0o755 if content.startswith(b"#!") else 0o644
                tar.addfile(member, io.BytesIO(content))
    return archive.getvalue()


def zipped(members):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as file:
        for name, content in members.items():
            file.writestr(name, content)
    return archive.getvalue()


def nvidias_files():
    files, manifest = {}, {"release_date": "2022-10-03"}
    for platform, components, pack, suffix in (
        ("linux-x86_64", LINUX, tar_xz, "tar.xz"),
        ("linux-sbsa", LINUX, tar_xz, "tar.xz"),
        ("windows-x86_64", WINDOWS, zipped, "zip"),
    ):
        for name, members in components.items():
            top = f"{name}-{platform}-11.8.89-archive"
            path = f"{name}/{platform}/{top}.{suffix}"
            files[path] = pack({f"{top}/{inner}": content for inner, content in {**members, "LICENSE": b""}.items()})
            manifest.setdefault(name, {"name": name, "license": "CUDA Toolkit", "version": "11.8.89"})[platform] = {
                "relative_path": path,
                "sha256": hashlib.sha256(files[path]).hexdigest(),
                "size": str(len(files[path])),
            }
    return files | {f"redistrib_{label}.json": json.dumps(manifest).encode() for label in ("11.8.0", "12.1.1")}


class Server(http.server.ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.files, self.requests = nvidias_files(), []
        self.trouble = self.password = self.redirect = None
        self.asked, self.release = threading.Event(), threading.Event()
        self.host = f"127.0.0.1:{self.server_port}"

    def handle_error(self, request, client_address):
        pass  # Clients are killed on purpose.

    def downloads(self):
        return [name.partition("/")[0] for name, _ in self.requests if not name.endswith(".json")]


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        server, name = self.server, self.path.partition("/redist/")[2].partition("?")[0]
        server.requests.append((name, self.headers))
        if server.password and self.headers["Authorization"] != f"Basic {base64.b64encode(server.password).decode()}":
            return self.send_error(401)
        if server.redirect:
            self.send_response(302)
            self.send_header("Location", f"{server.redirect}/{name}")
            return self.end_headers()
        if name not in server.files:
            return self.send_error(404)
        body, trouble = server.files[name], server.trouble if name.startswith("cuda_cudart") else None
        if trouble == "stalls":
            server.asked.set()
            server.release.wait(60)
        body = {"damages": body[:-1] + b"!", "lengthens": body + b"!"}.get(trouble, body)
        start = int(self.headers["Range"][6:-1]) if self.headers["Range"] and trouble == "cuts and resumes" else 0
        self.send_response(206 if start else 200)
        if start:
            self.send_header("Content-Range", f"bytes {start}-{len(body) - 1}/{len(body)}")
        self.send_header("Content-Length", str(len(body) - start))
        self.end_headers()
        if trouble == "cuts once":
            server.trouble = None
        return self.wfile.write(body[start : start + 40] if trouble and trouble.startswith("cuts") else body)

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serving():
    with Server() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.release.set()
        server.shutdown()


@pytest.fixture
def server(monkeypatch):
    def absent(job, *arguments, **options):
        raise InstallFailure(job.label, "absent", "the registry lacks it")

    with serving() as server:
        monkeypatch.delenv("FATWOOD_OFFLINE")
        monkeypatch.setenv("FATWOOD_CUDA_MIRROR", f"http://{server.host}/redist/")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(mirror, "_PAUSE", 0)
        monkeypatch.setattr(conda, "fetch", absent)
        monkeypatch.setattr(wheels, "fetch", absent)
        yield server


def installed(package=CUDA, platform=None):
    """Install the package, and return the paths of its files."""
    python = real_target().python
    install(package, replace(python, platform=platform or python.platform))
    folder = probe_cache.root() / "installed" / str(package)
    return {path.relative_to(folder).as_posix() for path in folder.rglob("[!.]*") if path.is_file()}


def stored():
    return [
        path.name for name in ("installed", "work") for path in probe_cache.root().glob(f"{name}/*") if path.is_dir()
    ]


@pytest.fixture
def torch_for_cuda_11(tmp_path, monkeypatch):
    hide_programs(monkeypatch, tmp_path, "g++", "as", "ld")
    return target_with(cuda=(11, 7), root=str(tmp_path / "site/torch"), version="1.13.1")


def test_a_build_gets_the_next_release_that_the_mirror_has_and_only_what_it_includes(server, torch_for_cuda_11):
    toolkit = provide(Requirements(torch_for_cuda_11, cuda=True, unchecked_host=True, cuda_headers=("cuda.h",))).cuda
    assert (toolkit.version, server.requests[0][0]) == ((11, 8, 89), "redistrib_11.7.1.json")
    assert server.downloads() == ["cuda_nvcc", "cuda_cudart", "cuda_cccl"]
    with open(f"{toolkit.home}/lib64/libcudart.so") as library:
        assert library.read() == "runtime"


def test_installing_for_a_torch_brings_what_its_headers_need(server, torch_for_cuda_11, monkeypatch):
    monkeypatch.setenv("NVCC_APPEND_FLAGS", "-allow-unsupported-compiler")
    folders = install_for(torch_for_cuda_11).cuda.include_dirs
    for header in ("thrust/complex.h", "cublas_v2.h", "cusparse.h", "cusolverDn.h"):
        assert any(os.path.isfile(f"{folder}/{header}") for folder in folders)


def test_the_runtime_that_torch_bundles_is_linked_in_place_of_the_stores(server, torch_for_cuda_11, tmp_path):
    bundled = tmp_path / "site/torch/lib/libcudart-e409450e.so.11.0"
    bundled.parent.mkdir(parents=True)
    bundled.touch()
    toolkit = provide(Requirements(torch_for_cuda_11, cuda=True, unchecked_host=True, libraries=("cudart",))).cuda
    assert os.path.realpath(f"{toolkit.library_dirs[0]}/libcudart.so") == str(bundled)


def test_a_check_installs_the_disassemblers_once(server, torch_for_cuda_11, monkeypatch):
    monkeypatch.setenv("NVCC_APPEND_FLAGS", "-allow-unsupported-compiler")
    provide(Requirements(torch_for_cuda_11, cuda=True))
    (cuobjdump,) = {find_programs(torch_for_cuda_11, cuda=True).cuobjdump for _ in range(2)}
    assert sorted(os.listdir(os.path.dirname(cuobjdump))) == ["cuobjdump", "nvdisasm"]
    assert server.downloads()[3:] == ["cuda_cuobjdump", "cuda_nvdisasm"]


def test_a_toolkit_that_cannot_be_had_does_not_stop_other_downloads(server, torch_for_cuda_11, monkeypatch):
    def install_or_fail(package, python, damaged):
        tried.append(str(package))
        raise InstallFailure(str(package), "network", "it is out of reach")

    installed()
    nvcc = probe_cache.root() / "installed" / str(CUDA) / "bin/nvcc"
    nvcc.write_bytes(NVCC.replace(b" compute_90", b""))  # It now predates the GPU, so a later one is wanted.
    tried = []
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr(provision, "install", install_or_fail)
    with pytest.raises(ToolchainError, match="out of reach"):
        provide(Requirements(replace(torch_for_cuda_11, gpus=((8, 6),)), cuda=True))
    assert tried == ["cuda-11.7", "gcc-12"]


def test_the_cause_is_the_failed_download_and_not_the_release_that_was_absent(server, torch_for_cuda_11):
    server.trouble = "damages"
    with pytest.raises(ToolchainError, match=r"CUDA 11\.8: the download arrived damaged"):
        provide(Requirements(torch_for_cuda_11, cuda=True, unchecked_host=True))


def test_of_a_library_only_what_a_build_needs_is_kept(server):
    assert installed(Package("cusparse", (11, 8))) == {"LICENSE", "include/cusparse.h", "lib/stubs/libcusparse.so"}
    assert installed(Package("cublas", (11, 8)), "win-amd64") == {
        "LICENSE",
        "include/cublas_v2.h",
        "lib/x64/cublas.lib",
    }


@pytest.mark.parametrize("release", [(11, 8), (12, 1)])
def test_windows_gets_the_installers_layout_and_a_cuda_12_that_conda_forge_lacks(server, release):
    files = installed(Package("cuda", release), "win-amd64")
    assert files >= {"bin/nvcc.exe", "lib/x64/cudart.lib", "include/thrust/complex.h"}


def test_each_component_has_the_name_of_nvidias_manifests():
    assert {component.archive_for((11, 8)) for component in COMPONENTS.values()} == {
        *("cuda_cudart", "cuda_cccl", "cuda_nvrtc", "cuda_nvml_dev", "cuda_nvtx", "cuda_profiler_api", "libcublas"),
        *("libcusparse", "libcusolver", "libcurand", "libcufft", "libnvjitlink", "libnpp", "libnvjpeg"),
    }
    assert COMPONENTS["profiler"].archive_for((11, 7)) == "cuda_nvprof"


@pytest.mark.parametrize("trouble", ["cuts once", "cuts and resumes"])
def test_a_download_that_breaks_off_is_taken_up_again(server, trouble):
    server.trouble = trouble
    assert "lib/libcudart.so.11.0" in installed()


@pytest.mark.parametrize(
    ("trouble", "words"),
    [
        ("cuts", r"the download failed .*cuda_cudart.* broke off after 40 of \d+ bytes"),
        ("damages", "arrived damaged .*cuda_cudart.* SHA-256 sum is not the manifest's"),
        ("lengthens", "arrived damaged .* longer than the manifest's"),
    ],
)
def test_a_bad_download_is_named_and_leaves_nothing(server, trouble, words):
    server.trouble = trouble
    with pytest.raises(InstallFailure, match=f"{words}.*\n.*FATWOOD_CUDA_MIRROR"):
        installed()
    assert stored() == []


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (b"<html>Sign in</html>", "it is not JSON"),
        (b"{}", "lists no cuda_nvcc for linux"),
        (json.dumps({"cuda_nvcc": {"linux-x86_64": {"relative_path": "../a.zip"}}}).encode(), "no valid relative_path"),
    ],
)
def test_a_bad_manifest_is_named(server, text, words):
    server.files["redistrib_11.8.0.json"] = text
    with pytest.raises(InstallFailure, match=words):
        installed(platform="linux-x86_64")
    assert server.downloads() == []


def test_offline_nothing_is_asked_for(server, torch_for_cuda_11, monkeypatch):
    monkeypatch.setenv("FATWOOD_OFFLINE", "1")
    with pytest.raises(ToolchainError, match=r"fatwood toolchain install cuda-11\.7"):
        provide(Requirements(torch_for_cuda_11, cuda=True))
    assert server.requests == []


@pytest.mark.parametrize(
    "spelling", ["{}/a mirror", '"{}/a mirror/"', "file://{}/a%20mirror/", "FILE://localhost{}/a mirror"]
)
def test_a_folder_serves_as_a_mirror(server, tmp_path, monkeypatch, spelling):
    for name, content in server.files.items():
        (tmp_path / "a mirror" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "a mirror" / name).write_bytes(content)
    monkeypatch.setenv("FATWOOD_CUDA_MIRROR", spelling.format(tmp_path))
    assert "bin/nvcc" in installed()
    with pytest.raises(InstallFailure, match="isn't offered there"):
        installed(Package("cuda", (11, 4)))


def test_a_file_that_is_named_as_the_folder_is_not_blamed_on_the_network(server, monkeypatch):
    monkeypatch.setenv("FATWOOD_CUDA_MIRROR", __file__)
    with pytest.raises(InstallFailure, match="there is no such file"):
        installed()


def test_after_a_kill_one_of_two_waiting_installs_downloads(server):
    def start():
        return subprocess.Popen([*FATWOOD, "toolchain", "install", str(CUDA)], stderr=subprocess.PIPE, text=True)

    server.trouble = "stalls"
    with start() as killed:
        assert server.asked.wait(60)
        with start() as second, start() as third:
            assert all("waiting for another process" in process.stderr.readline() for process in (second, third))
            assert not (probe_cache.root() / "installed" / str(CUDA)).exists()
            killed.kill()
            server.release.set()
            assert (second.wait(), third.wait()) == (0, 0)
    assert (server.downloads().count("cuda_cccl"), stored()) == (1, [str(CUDA)])
    assert "installed already" in fatwood("toolchain", "install", CUDA).stderr


@pytest.mark.parametrize("address", ["me:hunter2%2F@{}/redist", "{}/hunter2/redist", "{}/redist?x=hunter2"])
def test_a_mirrors_secret_is_neither_stored_nor_shown(server, monkeypatch, capsys, address):
    server.password = b"me:hunter2/" if "@" in address else None
    monkeypatch.setenv("FATWOOD_CUDA_MIRROR", "http://" + address.format(server.host))
    installed()
    with pytest.raises(InstallFailure) as raised:
        installed(Package("cuda", (11, 4)))
    output = capsys.readouterr().err + str(raised.value)
    assert f"installing CUDA 11.8 from NVIDIA's archives at {server.host} (" in output
    assert "hunter2" not in output
    assert not any(path.is_file() and b"hunter2" in path.read_bytes() for path in probe_cache.root().rglob("*"))


def test_a_password_does_not_follow_a_redirection_to_another_server(server, monkeypatch):
    monkeypatch.setenv("FATWOOD_CUDA_MIRROR", f"http://me:hunter2@{server.host}/redist")
    with serving() as other:
        server.password, server.redirect = b"me:hunter2", f"http://{other.host}/redist"
        assert "bin/nvcc" in installed()
    assert {headers["Authorization"] for _, headers in other.requests} == {None}


@pytest.mark.parametrize("address", ["me:hunter2@{}/redist", "http://me:hunter2/x@{}/redist", "http://{}/hunter2 x"])
def test_a_bad_address_is_refused_without_being_shown(server, monkeypatch, address):
    monkeypatch.setenv("FATWOOD_CUDA_MIRROR", address.format(server.host))
    with pytest.raises(UsageError, match="FATWOOD_CUDA_MIRROR must be") as raised:
        installed()
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.tar.xz", tar_xz({"top/../../outside": b""})),
        ("a.tar.xz", tar_xz({"top/up": "..", "top/up/outside": b""})),
        ("a.tar.xz", tar_xz({"top/a/b": "..", "top/a/b/up": "..", "top/up/outside": b""})),
        ("a.tar.xz", tar_xz({"top/up": "here/..", "top/here": ".", "top/up/outside": b""})),
        ("a.zip", zipped({"top\\..\\..\\outside": b""})),
        ("a.zip", zipped({"top/C:outside": b""})),
        ("a.zip", b"not an archive"),
        ("a.tar.xz", tar_xz({"top/a": b"text"})[:60]),
    ],
    ids=range(8),
)
def test_nothing_is_unpacked_outside_the_folder(tmp_path, name, content):
    (tmp_path / "work").mkdir()
    (tmp_path / name).write_bytes(content)
    with pytest.raises(BadArchive):
        unpack(tmp_path / name, tmp_path / "work" / "cuda", lambda name: True)
    assert not list(tmp_path.glob("outside")) + list(tmp_path.glob("work/outside"))


KEYS = st.sampled_from(["cuda_nvcc", "linux-x86_64", "relative_path", "sha256", "size"])
VALUES = st.none() | st.integers() | st.text() | st.sampled_from(["a/b.zip", "../b.zip", "/b.zip", "0" * 64, "12"])
ENTRIES = st.fixed_dictionaries(dict.fromkeys(("relative_path", "sha256", "size"), VALUES))


@given(
    st.recursive(VALUES, lambda inner: st.dictionaries(KEYS, inner) | st.lists(inner), max_leaves=8)
    | ENTRIES.map(lambda entry: {"cuda_nvcc": {"linux-x86_64": entry}})
)
def test_any_json_is_refused_or_gives_archives_below_the_manifest(manifest):
    with contextlib.suppress(ValueError):
        for archive in parse_manifest(json.dumps(manifest).encode(), "linux-x86_64", ("cuda_nvcc",)).values():
            assert not {"", ".."} & set(archive.path.split("/"))
            assert archive.size > 0
