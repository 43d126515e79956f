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


def grandchild(folder):
    for _ in range(600):
        if (folder / "pid").exists():
            return psutil.Process(int((folder / "pid").read_text()))
        time.sleep(0.1)
    pytest.fail("the step didn't start")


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
