import dataclasses
import os
import signal
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest

from tilefuzz.ir.outcomes import BrokenEnvironmentError, Verdict
from tilefuzz.targets.outside.process import Compiler, Runner

RUNNER = """
import ctypes, os, sys, time
import toy
from .channel import isolated, overhead, running, send

memory = ["clean"]

def echo(value):
    print("noise", flush=True)
    os.write(1, b'{"done": true}\\n\\xff')
    send(value=value, pid=os.getpid(), memory=memory[0], modules=sorted(sys.modules))

def segfault():
    send(value="before")
    running("Vectorize")
    os.write(2, b"last words")
    ctypes.string_at(8)

def spin():
    running("Simplify")
    send(pid=os.getpid())
    while True:
        pass

def corrupt():
    memory[0] = "dirty"
    send(memory=memory[0])

def burn(ours):
    def work():
        start = time.process_time()
        while time.process_time() < start + 0.05:
            pass
    with overhead():
        work() if ours else None
    isolated(work)

HANDLERS = {
    "echo": echo,
    "segfault": segfault,
    "spin": spin,
    "burn": burn,
    "corrupt": corrupt,
    "exit": lambda: os._exit(0),
    "mistake": lambda: 1 / 0,
    "nap": lambda seconds: time.sleep(seconds),
    "isolated": lambda name: isolated(HANDLERS[name]),
}
"""


def toy_compiler(folder, source="__version__ = '1.2'", **changes):
    (folder / "site").mkdir()
    (folder / "site" / "toy.py").write_text(source)
    # The runner has the compiler's own name, and must not hide it.
    (folder / "toy.py").write_text(RUNNER)
    environment = {"PYTHONPATH": str(folder / "site")}
    compiler = Compiler("Toy", "toy", "1.0", "pip install toy", folder / "toy.py", environment, 0.25)
    return dataclasses.replace(compiler, **changes)


@pytest.fixture(scope="module")
def runner(tmp_path_factory):
    with closing(Runner(toy_compiler(tmp_path_factory.mktemp("toy")))) as runner:
        yield runner


def works(runner):
    reply = runner.request("echo", value="größe\n" * 20_000)
    return reply.fault is None and reply.all("value") == ["größe\n" * 20_000]


def test_noise_on_standard_output_does_not_reach_a_reply(runner):
    assert works(runner)


def test_the_runner_does_not_import_tilefuzz(runner):
    modules = runner.request("echo", value=0).last("modules")
    assert "toy" in modules
    assert "tilefuzz" not in modules


def test_a_segfault_names_its_pass_and_spoils_only_its_own_request(runner):
    reply = runner.request("segfault")
    assert (reply.fault.verdict, reply.fault.message) == (Verdict.CRASH, "died of SIGSEGV")
    assert (reply.running, reply.all("value"), reply.fault.quote) == ("Vectorize", ["before"], "last words")
    assert works(runner)


def test_a_compiler_that_exits_quietly_has_crashed(runner):
    assert runner.request("exit").fault.verdict is Verdict.CRASH
    assert works(runner)


def test_an_endless_loop_is_a_timeout(runner):
    reply = runner.request("spin")
    assert (reply.fault.verdict, reply.running) == (Verdict.TIMEOUT, "Simplify")
    assert works(runner)


def test_waiting_for_a_core_is_no_timeout(runner):
    assert runner.request("nap", seconds=0.5).fault is None


def test_a_compiler_that_sleeps_for_ever_is_a_timeout(tmp_path):
    with closing(Runner(toy_compiler(tmp_path, step_seconds=0.05))) as runner:
        assert runner.request("nap", seconds=1000).fault.verdict is Verdict.TIMEOUT


def test_a_mistake_in_the_runner_is_our_fault(runner):
    for reply in runner.request("mistake"), runner.request("isolated", name="mistake"):
        assert reply.fault.verdict is Verdict.HARNESS_ERROR
        assert "ZeroDivisionError" in reply.fault.message


@pytest.mark.parametrize(("name", "verdict"), [("segfault", Verdict.CRASH), ("spin", Verdict.TIMEOUT)])
def test_isolated_code_dies_alone(runner, name, verdict):
    worker = runner.request("echo", value=0).last("pid")
    assert runner.request("isolated", name=name).fault.verdict is verdict
    assert runner.request("echo", value=0).last("pid") == worker


def test_memory_that_isolated_code_corrupts_is_gone_afterwards(runner):
    assert runner.request("isolated", name="corrupt").last("memory") == "dirty"
    assert runner.request("echo", value=0).last("memory") == "clean"


def test_a_worker_that_dies_while_idle_fails_no_request(runner):
    worker = runner.request("echo", value=0).last("pid")
    os.kill(worker, signal.SIGKILL)
    wait_until_gone(worker)
    assert works(runner)


def test_cpu_time_includes_dead_processes_and_tells_our_own_work_apart(runner):
    spent, ours = runner.cpu_seconds, runner.overhead_seconds
    runner.request("burn", ours=True)
    runner.request("spin")
    assert runner.cpu_seconds - spent >= 0.3
    assert runner.overhead_seconds - ours >= 0.05


def wait_until_gone(pid):
    for _ in range(1200):
        try:
            if Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] == "Z":
                return
        except (FileNotFoundError, ProcessLookupError):
            return
        time.sleep(0.05)
    pytest.fail(f"process {pid} is still running")


def test_a_hung_runner_does_not_outlive_a_killed_parent(tmp_path):
    compiler = toy_compiler(tmp_path, step_seconds=100)
    script = f"""
from pathlib import PosixPath
from tilefuzz.targets.outside.process import Compiler, Runner
runner = Runner({compiler!r})
print(runner.request("echo", value=0).last("pid"), flush=True)
runner.request("spin")
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as parent:
        worker = int(parent.stdout.readline())
        server = os.getpgid(worker)
        parent.kill()
    wait_until_gone(worker)
    wait_until_gone(server)


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        ("import toy_core", "cannot be imported .*No module named 'toy_core'.*pip install toy"),
        ("import ctypes; ctypes.string_at(8)", "cannot be imported .*died of SIGSEGV"),
        ("__version__ = '0.9'", "is 0.9, but 1.0 or later is needed"),
        ("__version__ = '1.0'; import sys; sys.modules['ctypes'] = None", "is 1.0, but does not work"),
    ],
)
def test_an_unusable_compiler_gives_one_clear_error(tmp_path, source, complaint):
    with pytest.raises(BrokenEnvironmentError, match=complaint):
        Runner(toy_compiler(tmp_path, source))


@pytest.mark.parametrize(
    ("python", "complaint"), [("/no/such/python", "No such file"), ("true", "not a working Python")]
)
def test_a_bad_interpreter_gives_one_clear_error(tmp_path, python, complaint):
    with pytest.raises(BrokenEnvironmentError, match=complaint):
        Runner(toy_compiler(tmp_path), python)


def test_the_version_has_the_commit_only_of_a_checkout_that_tracks_the_compiler(tmp_path):
    def git(*arguments):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
        return subprocess.check_output(["git", *identity, *arguments], cwd=tmp_path, text=True).strip()

    def version():
        with closing(Runner(compiler)) as runner:
            return runner.version

    compiler = toy_compiler(tmp_path, "__version__ = '1.0.dev0'")
    git("init", "-q")
    git("commit", "--allow-empty", "-m", "Start")
    assert version() == "1.0.dev0"
    git("add", "site/toy.py")
    git("commit", "-m", "Add the compiler")
    assert version() == f"1.0.dev0+g{git('rev-parse', '--short', 'HEAD')}"


def test_a_build_is_its_package_and_all_that_it_loads_from_a_checkout(tmp_path):
    compiler = toy_compiler(tmp_path, "import json, numpy, toy_passes\n__version__ = '1.2'")
    (tmp_path / "site/toy_passes.py").touch()
    with closing(Runner(compiler)) as runner:
        assert {os.path.basename(file) for file in runner.files} == {"toy.py", "toy_passes.py"}
