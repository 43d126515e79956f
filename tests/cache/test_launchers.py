"""Two machines that share no disk, with the real sccache and ccache and a real Redis on loopback.

A machine is a cache, a checkout, a build folder and an sccache server of its own.
"""

import json
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest
from cache.rig import Checkout, returning, wait_until

from fatwood.binary.fatbin import device_code
from fatwood.util.errors import FatwoodError

pytestmark = [pytest.mark.network, pytest.mark.skipif(not shutil.which("nvcc"), reason="needs an nvcc on PATH")]

_HOST_ONLY = ["#ifdef __CUDA_ARCH__", "#define H 0", "#else", "#include <host.h>", "#endif"]
_FILES = {
    "k.cu": "\n".join([*_HOST_ONLY, "__global__ void kernel(int* out) { *out = 7; }", "int host() { return H; }"]),
    # The old macro has it compiled from an edited copy in the scratch folder.
    "m.cpp": returning(
        "host() + V", "#include <v.h>", "int host();", "#if 0", 'void f() { AT_CHECK(1, ""); }', "#endif"
    ),
    "inc/host.h": "#define H 1",
    "inc/v.h": "#define V 10",
}


@pytest.fixture(scope="session")
def programs(tmp_path_factory):
    installer = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
    if not installer:
        pytest.skip("needs micromamba, mamba or conda, to install Redis, sccache and ccache")
    prefix = tmp_path_factory.mktemp("programs") / "environment"
    packages = ["redis-server", "sccache>=0.9", "ccache>=4.4"]
    subprocess.run(
        [installer, "create", "-qy", "-p", prefix, "--override-channels", "-c", "conda-forge", *packages], check=True
    )
    yield prefix / "bin"
    shutil.rmtree(prefix)


@pytest.fixture
def redis(programs, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    command = [programs / "redis-server", "--bind", "127.0.0.1", "--port", port, "--save", ""]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.DEVNULL) as server:
        try:
            ping = [programs / "redis-cli", "-h", "127.0.0.1", "-p", port, "ping"]
            wait_until(lambda: b"PONG" in subprocess.run(ping, capture_output=True, check=False).stdout)
            server.address = f"127.0.0.1:{port}"
            yield server
        finally:
            server.kill()


@pytest.fixture
def machine(programs, redis, tmp_path, monkeypatch, probes):
    sockets = Path(tempfile.mkdtemp(dir="/tmp"))  # a socket's path must be short
    for name in [name for name in os.environ if name.startswith(("SCCACHE_", "CCACHE_"))]:
        monkeypatch.delenv(name)

    def switch_to(name, launcher):
        home = tmp_path / name
        (home / "cache/toolchains").mkdir(parents=True)
        (home / "cache/toolchains/probes").symlink_to(probes)
        variables = {
            "FATWOOD_CACHE_DIR": home / "cache",
            "FATWOOD_LAUNCHER": programs / launcher,
            "SCCACHE_REDIS_ENDPOINT": f"tcp://{redis.address}",
            "SCCACHE_SERVER_UDS": sockets / name,
            "SCCACHE_CONF": home / "none",
            "SCCACHE_IDLE_TIMEOUT": 300,
            "CCACHE_REMOTE_STORAGE": f"redis://{redis.address}",
            "CCACHE_DIR": home / "ccache",
        }
        for variable, value in variables.items():
            monkeypatch.setenv(variable, str(value))
        checkout = Checkout(home / "project", _FILES, ["m.cpp", "k.cu"])
        checkout.flags = ["-I@/first", "-I@/inc"]
        return checkout

    yield switch_to
    for server in sockets.iterdir():
        stop = [programs / "sccache", "--stop-server"]
        subprocess.run(stop, env={**os.environ, "SCCACHE_SERVER_UDS": str(server)}, capture_output=True, check=False)
    shutil.rmtree(sockets)


def hits_and_misses(programs, launcher):
    if launcher == "ccache":
        counts = json.loads(subprocess.check_output([programs / "ccache", "--print-stats", "--format", "json"]))
        return counts["direct_cache_hit"] + counts["preprocessed_cache_hit"], counts["cache_miss"]
    counts = json.loads(subprocess.check_output([programs / "sccache", "--show-stats", "--stats-format", "json"]))[
        "stats"
    ]
    return tuple(sum(counts[kind]["counts"].values()) for kind in ("cache_hits", "cache_misses"))


@pytest.mark.parametrize("launcher", ["sccache", "ccache"])
def test_second_machine_compiles_nothing_and_is_never_served_stale_code(machine, programs, redis, launcher):
    first = machine("first", launcher).build()
    assert first.value == 11 and "going on without" not in first.said
    assert hits_and_misses(programs, launcher)[0] == 0

    checkout = machine("second", launcher)
    second = checkout.build()
    hits, misses = hits_and_misses(programs, launcher)
    assert (second.value, second.hit, misses) == (11, False, 0) and hits >= 2
    assert device_code(second.result.load) == ("sm_80",)

    checkout.write({"inc/host.h": "#define H 2", "first/v.h": "#define V 20"})
    assert checkout.build().value == 22

    checkout.sources = ["m.cpp"]
    checkout.write({"m.cpp": returning("mistake")})
    with pytest.raises(FatwoodError, match=f"{checkout.folder}/m.cpp:1.*mistake"):
        checkout.build()

    redis.kill()
    redis.wait()
    checkout = machine("third", launcher)
    checkout.sources = ["m.cpp"]
    checkout.write({"m.cpp": returning(4)})
    assert checkout.build().value == 4


def test_ccache_installed_under_the_compilers_name(checkout, programs, tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/g++").symlink_to(programs / "ccache")
    monkeypatch.setenv("CXX", str(tmp_path / "bin/g++"))
    monkeypatch.setenv("CCACHE_DIR", str(tmp_path / "ccache"))
    monkeypatch.setenv("CCACHE_SLOPPINESS", "include_file_mtime,include_file_ctime")
    monkeypatch.delenv("CCACHE_REMOTE_STORAGE", raising=False)
    checkout.write({"v.h": "#include <x.h>", "first/other.h": "", "last/x.h": "#define V 1"})
    checkout.flags = ["-I@/first", "-I@/last"]
    assert checkout.build().value == 1
    checkout.write({"first/x.h": "#define V 2"})
    assert checkout.build().value == 2


def test_the_users_own_tunables_win_over_huge_pages(checkout, tmp_path, monkeypatch):
    compiler = tmp_path / "g++"
    compiler.write_text(f'#!/bin/sh\necho "$GLIBC_TUNABLES" >> {tmp_path / "seen"}\nexec g++ "$@"\n')
    compiler.chmod(0o755)
    monkeypatch.setenv("CXX", str(compiler))
    monkeypatch.setenv("GLIBC_TUNABLES", "glibc.malloc.hugetlb=0")
    checkout.write({"v.h": "#define V 1"})
    assert checkout.build().value == 1
    assert "glibc.malloc.hugetlb=1:glibc.malloc.hugetlb=0" in (tmp_path / "seen").read_text().split()
