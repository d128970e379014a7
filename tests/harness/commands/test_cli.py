"""What all commands share: errors, exit statuses and a quick start."""

import subprocess
import sys
from importlib import metadata

import pytest


@pytest.mark.parametrize("command", ["eval", "check", "reduce", "keep", "export", "replay"])
def test_a_bad_case_gives_file_line_and_cause_and_is_never_executed(
    in_process, write_case, tmp_path, command
):
    write_case("def kernel(A: i32[1]): pass\nopen('executed', 'w')\n")
    assert in_process(command, "case.tile", status=2).stderr.startswith("case.tile:2: `open(")
    assert not (tmp_path / "executed").exists()


@pytest.mark.parametrize(
    ("args", "status", "cause"),
    [
        ("--target nope", 2, "no target 'nope'"),
        ("--family nope", 2, "no family 'nope'"),
        ("--plant nope", 2, "no fault 'nope'"),
        ("--option nope=1", 2, "no option 'nope'"),
        ("--option nope", 2, "KEY=VALUE"),
        ("--time soon", 2, "not a time"),
        ("--arch hopper", 2, "not a CUDA architecture"),
        ("--target tvm --plant wrap-once", 2, "only in the builtin"),
        ("--out case.tile", 2, "case.tile is a file"),
        ("--target tvm --python .", 3, "it is a folder"),
        ("--target tvm --python nowhere/python", 3, "nowhere/python"),
    ],
)
def test_bad_usage_names_its_cause(in_process, write_case, args, status, cause):
    write_case("")
    done = in_process("fuzz", "--jobs", 1, *args.split(), status=status)
    assert cause in done.stderr
    assert "Traceback" not in done.stderr


def test_the_version_is_that_of_the_package(tilefuzz):
    assert tilefuzz("--version").stdout == f"tilefuzz {metadata.version('tilefuzz')}\n"


def test_a_reader_that_has_gone_is_no_finding():
    command = [sys.executable, "-m", "tilefuzz", "generate"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


def test_an_error_keeps_its_status_when_nobody_reads_it():
    command = [sys.executable, "-m", "tilefuzz", "eval", "absent.tile"]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        process.stderr.close()
        assert process.wait() == 2


def test_help_loads_nothing_heavy():
    code = "import sys, tilefuzz.harness.commands.cli\n"
    code += "assert not {'numpy', 'hypothesis', 'pebble'} & set(sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
