import json
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest

from tilefuzz import expect, parse
from tilefuzz.harness.checking.corpus import BUILT_IN

ANSWERS = json.loads((Path(__file__).parents[2] / "oracles/example_answers.json").read_text())
EXAMPLES = {path.name: path for path in BUILT_IN.rglob("*.tile") if path.name in ANSWERS}
WRAP = EXAMPLES["repeated-wrap.tile"]


@pytest.mark.parametrize("name", ANSWERS)
def test_eval_agrees_with_a_separate_evaluator(tilefuzz, name):
    # As text, since -0.0 == 0.0.
    assert json.dumps(tilefuzz("eval", EXAMPLES[name], "--json").json) == json.dumps([ANSWERS[name]])


def test_every_example_passes(tilefuzz):
    lines = tilefuzz("check", *EXAMPLES.values(), "--device", "emulator", "--json").json
    facts = [(line["target"], line["device"], line["verdict"], line["blame"]) for line in lines]
    assert facts == [("builtin", "emulator", "pass", None)] * len(ANSWERS)


def test_check_shows_the_differing_elements_side_by_side(tilefuzz, write_case):
    case = write_case("def kernel(A: i32[32], B: i32[2, 4]):\n for i in range(4): B[1, i] = A[i * 7 % 10]")
    lines = [
        line.split() for line in tilefuzz("check", case, "--plant", "wrap-once", status=1).stdout.splitlines()
    ]
    assert ["run", "element", "expected", "actual"] in lines
    assert ["1", "B[1,", "3]", "2", "12"] in lines


def test_check_shows_stages_that_parse_and_the_cuda(tilefuzz):
    *stages, source = tilefuzz("check", WRAP, "--stages", "--source", "--json").json[0]["programs"]
    assert "split-wraps" in [stage["name"] for stage in stages]
    assert parse(stages[-1]["text"]).kernel.level == "synchronized"
    assert "__global__" in source["text"]


def test_awkward_names_work(tilefuzz, write_case):
    case = write_case(
        "def kernel(int: i32[4], größe: i32[4], T: i32):\n"
        " for threadIdx in parallel(4):\n"
        "  with block('say \"hi\" */\\n#error'):\n"
        "   min = spatial(4, threadIdx)\n   größe[min] = int[min] + T\n"
        "def schedule(): cache_read('say \"hi\" */\\n#error', int, 'shared')\n"
        "inputs = {'T': 3}",
        "größe [1].tile",
    )
    assert tilefuzz("check", case, "--json").json[0]["verdict"] == "pass"


@pytest.mark.parametrize("command", ["eval", "check", "reduce", "keep", "export", "replay"])
def test_a_bad_case_gives_file_line_and_cause_and_is_never_executed(tilefuzz, write_case, tmp_path, command):
    write_case("def kernel(A: i32[1]): pass\nopen('executed', 'w')\n")
    assert tilefuzz(command, "case.tile", status=2).stderr.startswith("case.tile:2: `open(")
    assert not (tmp_path / "executed").exists()


def test_options_for_an_unknown_target_get_a_warning_and_the_case_is_checked(tilefuzz, write_case):
    write_case('def kernel(A: i32[1]): A[0] = 1\noptions = {"tmv": {"a": 1}, "tvm": {"a": 1}}')
    done = tilefuzz("check", "case.tile", "--json")
    assert done.stderr == "case.tile: there is no target 'tmv' here, so its options are ignored\n"
    assert done.json[0]["verdict"] == "pass"


def test_one_bad_case_does_not_hide_the_others(tilefuzz, write_case):
    invalid = write_case("def kernel(A: i32[1]):\n A[1] = 0")
    done = tilefuzz("check", invalid, "missing.tile", WRAP, "--json", status=2)
    assert [line["verdict"] for line in done.json] == ["invalid", "invalid", "pass"]
    assert "case.tile:2: invalid case: A[1] is out of bounds" in done.stderr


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
def test_bad_usage_names_its_cause(tilefuzz, write_case, args, status, cause):
    write_case("")
    done = tilefuzz("fuzz", "--jobs", 1, *args.split(), status=status)
    assert cause in done.stderr
    assert "Traceback" not in done.stderr


def test_generate_prints_a_valid_case_that_the_seed_decides(tilefuzz):
    first, again, other = (tilefuzz("generate", "--family", "mixed", "--seed", n).stdout for n in (1, 1, 2))
    assert first == again != other
    assert len(expect(parse(first))) >= 3


def test_doctor_lists_the_faults_and_catches_one(tilefuzz):
    (report,) = tilefuzz("doctor", "--json").json
    assert len(report["faults"]) == 12
    assert report["proof"]["works"]
    assert report["devices"]["emulator"]["works"]


def test_doctor_takes_a_targets_options(tilefuzz, faulty):
    assert tilefuzz("doctor", "--json", *faulty("none")).json[0]["targets"]["faulty"]["works"]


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


def test_the_documented_target_can_be_added_and_is_blamed_for_a_mistake(
    tilefuzz, install_target, documented, write_case
):
    example = documented("targets.md", "class DoublingTarget")
    install_target("doubling", "doubling:DoublingTarget", example)
    (summary,) = tilefuzz(
        "fuzz", "--target", "doubling", "--cases", 16, "--jobs", 1, "--seed", 1, "--json"
    ).json
    assert (summary["target"], summary["checked"]) == ("doubling", 16)
    write_case(example.replace("value + value", "value"), ".site/doubling.py")
    case = write_case("def kernel(A: i32[4]): A[0] = A[2] * 2")
    assert (
        "wrong-value in double-by-adding" in tilefuzz("check", case, "--target", "doubling", status=1).stdout
    )
