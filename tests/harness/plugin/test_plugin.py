import re
import subprocess
import sys

import pytest

from tests.examples import documented

PLAIN = "def kernel(A: i32[4]): A[0] = {}\n"
MIN = "def kernel(A: i32[4]): A[0] = min(A[1], 0)\n"


@pytest.fixture
def run_pytest(tmp_path):
    """Run pytest in a user's project. Gives each test's result by id, and the output."""

    def run(*args):
        command = [sys.executable, "-m", "pytest", "-rA", "-p", "no:cacheprovider", *args]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=600)
        output, run.status = done.stdout, done.returncode
        results = re.findall(r"^(PASSED|FAILED|XFAIL|ERROR) (\S+)", output, re.MULTILINE)
        return {name: result for result, name in results}, output

    return run


@pytest.mark.parametrize(
    ("defect", "verdict", "words"),
    [
        ("bad-syntax", "internal-error", '"oops" is undefined'),
        pytest.param("segfault", "crash", "Segmentation fault", marks=pytest.mark.signals),
    ],
)
@pytest.mark.usefixtures("faulty")
def test_results_are_the_same_with_and_without_xdist(run_pytest, write_case, defect, verdict, words):
    known = f'known = [{{"target": "faulty", "verdicts": ["{verdict}"]}}]'
    cases = {
        "a": (MIN, "FAILED"),
        "b": (PLAIN.format(1), "PASSED"),
        "sub/c": (MIN + known, "XFAIL"),
        "sub/d": (PLAIN.format(1) + known, "FAILED"),
        "sub/e": (PLAIN.format("A[4]"), "FAILED"),
    }
    for name, (text, _) in cases.items():
        write_case(text, f"{name}.tile")
    write_case(MIN, "out/findings/x/x.tile").with_name("report.txt").touch()
    write_case(MIN, "out/cases/y.tile").parent.with_name("campaign.sqlite").touch()
    for workers in ("0", "2"):
        results, output = run_pytest(
            "-n", workers, "--tilefuzz-target=faulty", f"--tilefuzz-option=defect={defect}"
        )
        assert results == {f"{name}.tile::replay": result for name, (_, result) in cases.items()}
        assert words in output
        assert "XPASS(strict)" in output
        assert "e.tile:1: invalid case" in output


@pytest.mark.usefixtures("faulty")
@pytest.mark.signals
def test_a_hang_fails_one_test(run_pytest, write_case):
    write_case(MIN, "a.tile")
    write_case(PLAIN.format(1), "b.tile")
    results, _ = run_pytest(
        "--tilefuzz-target=faulty", "--tilefuzz-option=defect=hang", "--tilefuzz-timeout=10"
    )
    assert results == {"a.tile::replay": "FAILED", "b.tile::replay": "PASSED"}


@pytest.mark.parametrize("workers", ["0", "1"])
def test_a_shard_may_be_empty_but_a_corpus_may_not(write_case, tmp_path, workers):
    command = [sys.executable, "-m", "pytest", "-n", workers, "--tilefuzz-shard=1/1000"]
    assert subprocess.run(command, cwd=tmp_path).returncode == pytest.ExitCode.NO_TESTS_COLLECTED
    write_case(PLAIN.format(1))
    assert subprocess.run(command, cwd=tmp_path).returncode == pytest.ExitCode.OK


@pytest.mark.parametrize("workers", ["0", "1"])
@pytest.mark.usefixtures("faulty")
def test_a_session_that_checked_no_case_fails(run_pytest, write_case, workers):
    write_case(MIN, "X.TILE")
    write_case("def test_other(): assert 1 + 1 == 2", "test_other.py")
    _, output = run_pytest("-n", workers, "--tilefuzz-target=faulty", "--tilefuzz-option=defect=profiled")
    assert run_pytest.status == pytest.ExitCode.TESTS_FAILED
    assert "nothing was checked" in output
    assert "1 passed, 1 skipped" in output


@pytest.mark.parametrize("workers", ["0", "1"])
@pytest.mark.usefixtures("faulty")
def test_cases_for_an_outside_compiler_need_a_target(run_pytest, write_case, workers):
    write_case(PLAIN.format(1), "a.tile")
    write_case(PLAIN.format(1) + 'targets = ["faulty"]', "b.tile")
    results, output = run_pytest("-n", workers)
    assert (run_pytest.status, set(results.values())) == (pytest.ExitCode.USAGE_ERROR, {"ERROR"})
    assert "--tilefuzz-target=faulty, or set tilefuzz_target = faulty" in output
    write_case("[pytest]\ntilefuzz_target = faulty", "pytest.ini")
    results, _ = run_pytest("-n", workers, "--tilefuzz-option=defect=none")
    assert (run_pytest.status, set(results.values())) == (pytest.ExitCode.OK, {"PASSED"})


@pytest.mark.usefixtures("faulty")
def test_a_shard_may_hold_only_cases_that_are_known_to_go_unchecked(run_pytest, write_case):
    write_case(MIN + 'known = [{"target": "faulty", "verdicts": ["unsupported"]}]')
    for shard, status in [([], pytest.ExitCode.TESTS_FAILED), (["--tilefuzz-shard=1/1"], pytest.ExitCode.OK)]:
        run_pytest("--tilefuzz-target=faulty", "--tilefuzz-option=defect=profiled", *shard)
        assert run_pytest.status == status


@pytest.mark.parametrize("parts", [1, 2, 5])
def test_shards_cover_every_case_exactly_once(run_pytest, write_case, parts):
    names = [write_case(PLAIN.format(n), f"case{n}.tile").name for n in range(20)]
    outputs = [run_pytest("--co", "-q", f"--tilefuzz-shard={part + 1}/{parts}")[1] for part in range(parts)]
    shards = [re.findall(r"(\S+)::replay", output) for output in outputs]
    assert sorted(name for shard in shards for name in shard) == sorted(names)
    assert all(shards)


@pytest.mark.usefixtures("stand_in_driver")
def test_each_xdist_worker_has_its_own_gpu(run_pytest, write_case, tmp_path):
    write_case(PLAIN.format(1))
    write_case(
        "import os, pathlib\nfrom tilefuzz.harness.plugin.items import CHECKER\n"
        "from tilefuzz.devices.select import open_device\n"
        "def pytest_runtest_call(item):\n"
        "    card = open_device('gpu', gpu_index=item.config.stash[CHECKER].worker.settings.gpu_index)\n"
        "    pathlib.Path(os.environ['PYTEST_XDIST_WORKER']).write_text(card.description)\n",
        "conftest.py",
    )
    results, _ = run_pytest("-n", "2", "--dist", "each", "--tilefuzz-device=gpu")
    assert results == {"case.tile::replay": "PASSED"}
    assert [(tmp_path / worker).read_text()[:5] for worker in ("gw0", "gw1")] == ["GPU 0", "GPU 1"]


def test_a_project_without_cases_loads_nothing(run_pytest, write_case):
    test = "import sys\ndef test_it():\n    assert 'tilefuzz.harness.plugin.hooks' in sys.modules\n"
    write_case(test + "    assert not {'numpy', 'tilefuzz.ir', 'pebble'} & set(sys.modules)", "test_it.py")
    assert run_pytest()[0] == {"test_it.py::test_it": "PASSED"}


def test_the_documented_property_test_passes_and_can_fail(run_pytest, write_case):
    example = documented("corpus.md", "@given")
    write_case(example, "test_sound.py")
    # The same test with a fault planted, on enough cases to meet it, and without shrinking.
    planted = example.replace('target="builtin"', 'plants=("wrap-once",)')
    write_case(planted.replace("max_examples=20", "max_examples=200, phases=['generate']"), "test_planted.py")
    assert sorted(run_pytest()[0].values()) == ["FAILED", "PASSED"]
