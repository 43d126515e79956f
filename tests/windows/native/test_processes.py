import os
import subprocess
import sys
import time

import psutil
import pytest

from fatwood.execute.windows import ProcessTree

# Starts a child, records its id, and waits for it.
PARENT = (
    "import subprocess, sys; child = subprocess.Popen([sys.executable, '-c', 'import time; time.sleep(120)']); "
    "open('draft', 'w').write(str(child.pid)); __import__('os').rename('draft', 'pid'); child.wait()"
)


def wait_for(file):
    for _ in range(600):
        if file.exists():
            return file
        time.sleep(0.1)
    pytest.fail("the step didn't start")


def grandchild(folder):
    return psutil.Process(int(wait_for(folder / "pid").read_text()))


def test_killing_a_step_ends_all_that_it_started(tmp_path):
    tree = ProcessTree([sys.executable, "-c", PARENT], str(tmp_path), {**os.environ, "TMP": str(tmp_path)})
    process = grandchild(tmp_path)
    tree.kill()
    assert tree.wait()[0] != 0
    process.wait(30)


def test_steps_end_with_a_fatwood_that_is_killed(tmp_path):
    code = "import os, sys; from fatwood.execute.windows import ProcessTree\n"
    code += "ProcessTree([sys.executable, '-c', sys.argv[1]], '.', os.environ).wait()"
    with subprocess.Popen([sys.executable, "-c", code, PARENT], cwd=tmp_path) as engine:
        process = grandchild(tmp_path)
        engine.kill()
    process.wait(30)


# This uses its server as link.exe uses mspdbsrv.exe. It starts one unless its endpoint has one, which inherits its
# output and outlives it, and it fails if the server ends while it works.
LINKER = """
import os, pathlib, subprocess, sys, time, psutil
server = pathlib.Path("server" + os.environ.get("_MSPDBSRV_ENDPOINT_", ""))
if not server.exists():
    started = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(60)"], stdout=sys.stdout)
    server.write_text(str(started.pid))
pathlib.Path(sys.argv[1] + ".connected").touch()
while not os.path.exists(sys.argv[1] + ".may_end"):
    time.sleep(0.1)
sys.exit(0 if psutil.pid_exists(int(server.read_text())) else "fatal error LNK1318: Unexpected PDB error; RPC (23)")
"""


def test_the_end_of_a_step_neither_waits_for_its_pdb_server_nor_ends_that_of_another(tmp_path):
    trees = {}
    for name in ("first", "second"):
        variables = {**os.environ, "TMP": str(tmp_path)}
        trees[name] = ProcessTree([sys.executable, "-c", LINKER, name], str(tmp_path), variables)
        wait_for(tmp_path / f"{name}.connected")
    started = time.monotonic()
    for name, tree in trees.items():
        (tmp_path / f"{name}.may_end").touch()
        assert tree.wait() == (0, b"")
    assert time.monotonic() - started < 30


def test_a_step_that_visual_studio_started_still_prints_its_messages(tmp_path):
    variables = {**os.environ, "TMP": str(tmp_path), "VS_UNICODE_OUTPUT": "1234"}
    code = "import os; 'VS_UNICODE_OUTPUT' in os.environ or print('error')"
    assert ProcessTree([sys.executable, "-c", code], str(tmp_path), variables).wait() == (0, b"error\n")


@pytest.mark.slow
@pytest.mark.bench
def test_ctrl_c_ends_the_build_and_the_compiler_below_nvcc(cuda_prompt):
    code = """
        import psutil, signal, threading, time

        def press_ctrl_c():
            while not (os.path.exists('pid') and open('pid').read()):
                time.sleep(0.1)
            signal.raise_signal(signal.SIGINT)

        threading.Thread(target=press_ctrl_c, daemon=True).start()
        try:
            load('kernel', ['kernel.cu'])
        except KeyboardInterrupt:
            time.sleep(2)
            print(psutil.pid_exists(int(open('pid').read())), time.time() - os.path.getmtime('pid') < 500)
        """
    pid_file = str(cuda_prompt.root / "kernel" / "pid")
    assert cuda_prompt.build("kernel", code, cuda=True, BENCH_CL="hangs", BENCH_PID=pid_file).stdout == "False True\n"
