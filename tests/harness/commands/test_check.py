import json
from pathlib import Path

from tilefuzz import parse
from tilefuzz.harness.checking.corpus import BUILT_IN

ANSWERS = json.loads((Path(__file__).parents[2] / "oracles/example_answers.json").read_text())
EXAMPLES = {path.name: path for path in BUILT_IN.rglob("*.tile") if path.name in ANSWERS}
WRAP = EXAMPLES["repeated-wrap.tile"]


def test_every_example_passes(tilefuzz):
    lines = tilefuzz("check", *EXAMPLES.values(), "--device", "emulator", "--json").json
    facts = [(line["target"], line["device"], line["verdict"], line["blame"]) for line in lines]
    assert facts == [("builtin", "emulator", "pass", None)] * len(ANSWERS)


def test_check_shows_the_differing_elements_side_by_side(in_process, write_case):
    case = write_case("def kernel(A: i32[32], B: i32[2, 4]):\n for i in range(4): B[1, i] = A[i * 7 % 10]")
    lines = [
        line.split()
        for line in in_process("check", case, "--plant", "wrap-once", status=1).stdout.splitlines()
    ]
    assert ["run", "element", "expected", "actual"] in lines
    assert ["1", "B[1,", "3]", "2", "12"] in lines


def test_check_shows_stages_that_parse_and_the_cuda(in_process):
    *stages, source = in_process("check", WRAP, "--stages", "--source", "--json").json[0]["programs"]
    assert "split-wraps" in [stage["name"] for stage in stages]
    assert parse(stages[-1]["text"]).kernel.level == "synchronized"
    assert "__global__" in source["text"]


def test_awkward_names_work(in_process, write_case):
    case = write_case(
        "def kernel(int: i32[4], größe: i32[4], T: i32):\n"
        " for threadIdx in parallel(4):\n"
        "  with block('say \"hi\" */\\n#error'):\n"
        "   min = spatial(4, threadIdx)\n   größe[min] = int[min] + T\n"
        "def schedule(): cache_read('say \"hi\" */\\n#error', int, 'shared')\n"
        "inputs = {'T': 3}",
        "größe [1].tile",
    )
    assert in_process("check", case, "--json").json[0]["verdict"] == "pass"


def test_options_for_an_unknown_target_get_a_warning_and_the_case_is_checked(in_process, write_case):
    write_case('def kernel(A: i32[1]): A[0] = 1\noptions = {"tmv": {"a": 1}, "tvm": {"a": 1}}')
    done = in_process("check", "case.tile", "--json")
    assert done.stderr == "case.tile: there is no target 'tmv' here, so its options are ignored\n"
    assert done.json[0]["verdict"] == "pass"


def test_one_bad_case_does_not_hide_the_others(in_process, write_case):
    invalid = write_case("def kernel(A: i32[1]):\n A[1] = 0")
    done = in_process("check", invalid, "missing.tile", WRAP, "--json", status=2)
    assert [line["verdict"] for line in done.json] == ["invalid", "invalid", "pass"]
    assert "case.tile:2: invalid case: A[1] is out of bounds" in done.stderr
