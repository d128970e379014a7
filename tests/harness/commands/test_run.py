"""`run`, with programs that launch PTX as a compiler's driver would, so that no compiler is needed."""

import os
import pty
import re
import signal
import subprocess
import sys

import psutil
import pytest

from tests.examples import ROOT
from tests.programs import RUN, run_in, run_text, write_program
from tilefuzz.harness.running import messages

DRIVER = '''
import os, sys
import numpy as np
from tilefuzz_targets.emulated.runner import card, client
from tilefuzz_targets.emulated.runner.arguments import pointer
from tilefuzz_targets.emulated.runner.storages import Storage, remember

PTX = """
.version 8.0
.target sm_80
.address_size 64
.visible .entry fill(.param .u64 p) {
    .reg .b32 %%r<3>; .reg .b64 %%rd<4>; .reg .pred %%p<2>;
    ld.param.u64 %%rd1, [p];
    mov.u32 %%r1, %%tid.x;
    %s
    mul.wide.u32 %%rd2, %%r1, 4;
    add.u64 %%rd3, %%rd1, %%rd2;
    st.global.u32 [%%rd3], %%r1;
    ret;
}
"""
UNKNOWN = "frobnicate.b32 %r1, %r1;"
ENDLESS = "again: add.u64 %rd1, %rd1, 1; setp.ne.u64 %p1, %rd1, 0; @%p1 bra again;"

def known(array):
    remember(array, lambda a: Storage(a.ctypes.data, a.nbytes, a.dtype.name))
    return array

def fill(out, threads, first=""):
    arguments = [("out", pointer(known(out).ctypes.data))]
    client.launch(client.Code(PTX % first), "fill", arguments, (1, 1, 1), (threads, 1, 1), 0)
    return out.tolist()

out = np.full(4, 9, np.int32)
'''


@pytest.fixture
def run(tmp_path):
    return lambda text, **how: run_text(sys.executable, tmp_path, DRIVER, text, **how)


def test_a_launch_changes_the_programs_memory_and_the_status_is_the_programs_own(run):
    done = run("print(fill(out, 3)); sys.exit(7)", status=7)
    assert (done.stdout, done.stderr) == ("[0, 1, 2, 9]\n", "tilefuzz: 1 launch: 1 pass\n")


def test_a_fault_raises_at_the_launch_and_is_told_on_standard_error(run):
    done = run("fill(out, 5); print('went on')", status=1)
    assert done.stdout == ""
    assert done.stderr.startswith("tilefuzz: out-of-bounds in fill: thread 4 of block 0 writes")
    assert done.stderr.count("tilefuzz: out-of-bounds") == 1
    for fact in ("global out", "st.global.u32", "KernelError: out-of-bounds"):
        assert fact in done.stderr


def test_a_fault_that_the_program_catches_still_gives_1_and_changes_no_memory(run):
    text = """
    try:
        fill(out, 5)
    except RuntimeError:
        print(out.tolist(), fill(out, 2))
    """
    done = run(text, status=1)
    assert done.stdout == "[9, 9, 9, 9] [0, 1, 9, 9]\n"
    assert done.summary == "2 launches: 1 out-of-bounds, 1 pass"


def test_an_unsupported_kernel_gives_3_unless_another_has_a_fault(run):
    assert "unsupported in fill" in run("fill(out, 4, UNKNOWN)", status=3).stderr
    run("try:\n    fill(out, 4, UNKNOWN)\nfinally:\n    fill(out, 5)", status=1)


def test_a_program_that_launched_nothing_says_so(run):
    assert run("").summary == "the program launched no kernel, so nothing was checked"


def test_a_kernel_follows_a_pointer_in_a_table_and_the_table_is_left_as_it_was(run):
    text = """
    table = np.array([known(out).ctypes.data + 4], np.int64)
    print(fill(table, 3, "ld.global.u64 %rd1, [%rd1];") == [out.ctypes.data + 4], out.tolist())
    """
    assert run(text).stdout == "True [9, 0, 1, 2]\n"


def test_arguments_and_the_standard_streams_pass_through(tmp_path):
    text = "import sys; print(__name__, sys.argv[1:], input()); print('mine', file=sys.stderr)"
    write_program(tmp_path, text)
    for words in (["program.py"], ["-m", "program"]):
        done = run_in(tmp_path, *words, "--arch", "x", "--help", "--", "-m", input="typed\n")
        assert done.stdout == "__main__ ['--arch', 'x', '--help', '--', '-m'] typed\n"
        assert done.stderr.startswith("mine\n")


def test_the_program_keeps_its_own_path_and_sitecustomize(tmp_path):
    (tmp_path / "site").mkdir()
    write_program(tmp_path / "site", "print('customized')", name="sitecustomize.py")
    script = write_program(tmp_path, "import sitecustomize; print(sitecustomize.__file__)")
    done = run_in(tmp_path, script, env=os.environ | {"PYTHONPATH": str(tmp_path / "site")})
    # The first line is from tilefuzz's own process.
    assert done.stdout.splitlines()[1:] == ["customized", str(tmp_path / "site/sitecustomize.py")]


def test_the_card_is_the_one_asked_for(run):
    assert run("print(card.MAJOR, card.MINOR)", arch="sm_89").stdout == "8 9\n"


def test_a_long_temporary_folder_still_holds_the_socket(run, tmp_path, monkeypatch):
    (folder := tmp_path / ("long" * 40)).mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    assert run("fill(out, 4)").summary == "1 launch: 1 pass"
    assert not list(folder.iterdir())


def test_forked_processes_and_threads_launch_side_by_side(run):
    text = """
    from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
    fill(out, 1)
    for pool in (ProcessPoolExecutor(2), ThreadPoolExecutor(2)):
        with pool:
            print(list(map(sum, pool.map(fill, [np.zeros(8, np.int32) for _ in range(4)], [2, 3, 4, 5]))))
    """
    done = run(text)
    assert (done.stdout, done.summary) == ("[1, 3, 6, 10]\n" * 2, "9 launches: 9 pass")


def test_pytest_runs_a_suite_with_workers_whose_launches_count(tmp_path):
    tests = """
    import pytest

    @pytest.mark.parametrize("threads", [1, 2, 5])
    def test_fill(threads):
        fill(out, threads)
    """
    done = run_in(tmp_path, "-m", "pytest", "-n", 2, write_program(tmp_path, DRIVER, tests), status=1)
    assert "1 failed, 2 passed" in done.stdout
    assert re.search("Captured stderr call -+\ntilefuzz: out-of-bounds", done.stdout)
    assert done.stderr.startswith("tilefuzz: out-of-bounds in fill")
    assert done.summary == "3 launches: 1 out-of-bounds, 2 pass"


def test_a_program_that_dies_of_a_signal_has_the_status_that_a_shell_gives(run):
    run("os.kill(os.getpid(), 9)", status=137)


def test_a_dumped_launch_can_be_repeated_without_its_program(run, tmp_path, monkeypatch):
    monkeypatch.setenv("TILEFUZZ_RUN_DUMP", "dumps")
    run("fill(out, 4); fill(out, 5)", status=1)
    command = [sys.executable, "-m", "benchmarks.suites.repeat", tmp_path / "dumps"]
    assert re.findall(r" s\): (\S+)", subprocess.check_output(command, cwd=ROOT, text=True)) == [
        "pass",
        "out-of-bounds",
    ]


@pytest.mark.parametrize(
    ("words", "status", "complaint"),
    [
        ([], 2, "Missing argument"),
        (["missing.py"], 2, "there is no script missing.py"),
        (["-m"], 2, "-m needs the name of a module"),
        (["--device", "gpu", "program.py"], 2, "run has no option --device"),
        (["case.tile"], 2, "case.tile is a case, not a program"),
        (["--arch", "hopper", "program.py"], 2, "'hopper' is not a CUDA architecture"),
        (["--python", "nowhere/python", "program.py"], 3, "cannot start nowhere/python"),
        (["--python", "/bin/true", "program.py"], 3, "/bin/true is not a working Python"),
    ],
)
def test_bad_usage_starts_no_program(in_process, tmp_path, words, status, complaint):
    for name in ("program.py", "case.tile"):
        write_program(tmp_path, "open('started', 'w')", name=name)
    assert complaint in in_process("run", *words, status=status).stderr
    assert not (tmp_path / "started").exists()


@pytest.fixture
def start_endless(tmp_path):
    """Start a program with an endless launch, and wait until that shows its progress."""
    started = []

    def start(text, **options):
        script = write_program(tmp_path, DRIVER, text)
        process = psutil.Popen([*RUN, script], cwd=tmp_path, stderr=subprocess.PIPE, text=True, **options)
        started.append(process)
        line = process.stderr.readline()
        started.extend(process.children(recursive=True))
        assert line.startswith("tilefuzz: fill: 0 of 1 blocks done after")
        return process

    yield start
    _, alive = psutil.wait_procs(started, timeout=10 * messages.PROGRESS_SECONDS)
    for process in alive:
        process.kill()
    assert not alive


@pytest.mark.signals
@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_signal_ends_a_launch_and_all_processes(start_endless, number, status):
    process = start_endless("fill(out, 1, ENDLESS)")
    process.send_signal(number)
    assert process.communicate()[1].endswith("tilefuzz: 1 launch: 1 interrupted\n")
    assert process.returncode == status


@pytest.mark.signals
def test_ctrl_c_at_a_terminal_reaches_the_program_once_and_it_can_launch_again(start_endless):
    text = """
    try:
        fill(out, 1, ENDLESS)
    except KeyboardInterrupt:
        sys.exit(sum(fill(out, 4)))
    """
    keyboard, terminal = pty.openpty()
    name = os.ttyname(terminal)
    process = start_endless(text, start_new_session=True, preexec_fn=lambda: os.open(name, os.O_RDWR))
    os.write(keyboard, b"\x03")
    assert process.communicate()[1].endswith("tilefuzz: 2 launches: 1 pass, 1 interrupted\n")
    assert process.returncode == 6
    os.close(keyboard)
    os.close(terminal)


@pytest.mark.signals
def test_the_death_of_the_emulator_raises_in_the_program_and_gives_3(start_endless):
    process = start_endless("fill(out, 1, ENDLESS)")
    (emulator,) = (child for child in process.children() if child.cmdline() == process.cmdline())
    emulator.kill()
    errors = process.communicate()[1]
    assert "KernelError: the emulator's process has gone" in errors
    assert "tilefuzz: the emulator died of SIGKILL" in errors
    assert process.returncode == 3
