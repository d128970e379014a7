import pytest

from tilefuzz import read_case
from tilefuzz.targets.builtin import BuiltinTarget

FUZZ = ("fuzz", "--seed", 1, "--json")
# A family whose first cases include some with `min`, which is what the test defects wait for.
WITH_MIN = (*FUZZ, "--family", "index-arithmetic", "--jobs", 1)


def test_a_sound_compiler_gives_no_finding_and_the_same_cases_for_any_jobs(
    tilefuzz, with_workers, monkeypatch
):
    (one,) = tilefuzz(*FUZZ, "--cases", 16, "--jobs", 1).json
    # So that both jobs get some.
    monkeypatch.setattr(BuiltinTarget, "batch_size", 4)
    (two,) = with_workers(*FUZZ, "--cases", 16, "--jobs", 2).json
    assert (one["verdicts"], one["findings"]) == ({"pass": 16}, [])
    assert one["families"] == two["families"]
    assert 0 < one["compiler_cpu_seconds"] < one["cpu_seconds"]


def test_a_campaign_ends_when_its_cpu_time_is_spent(tilefuzz):
    (summary,) = tilefuzz(*WITH_MIN, "--cpu-time", "5s", "--cases", 10_000).json
    assert summary["cpu_seconds"] >= 5
    assert summary["cases"] < 10_000


def test_a_planted_fault_comes_back_reduced_blamed_and_counted(tilefuzz, in_process, tmp_path):
    plant = ("--plant", "predicate-by-rank")
    campaign = ("fuzz", "--seed", 2, "--json", "--cases", 8, "--jobs", 1, "--family", "copy-layouts")
    (summary,) = tilefuzz(*campaign, *plant, status=1).json
    (finding,) = summary["findings"]
    assert finding["count"] == summary["verdicts"]["internal-error"] > 1
    assert (finding["blame"], finding["flaky"]) == ("expand-copies", False)
    path = tmp_path / finding["path"]
    assert len(read_case(path).kernel.body) == 1
    assert list((tmp_path / "tilefuzz-out/findings").iterdir()) == [path.parent]
    assert in_process("check", path, *plant, "--json", status=1).json[0]["blame"] == "expand-copies"


def test_a_run_that_checks_nothing_fails(in_process, faulty, tmp_path):
    assert "Nothing could be checked" in in_process(*FUZZ, "--cases", 2, *faulty("refusal"), status=3).stderr
    assert 'errors="1"' in (tmp_path / "tilefuzz-out/junit.xml").read_text()


def test_a_failure_that_does_not_repeat_is_flaky(in_process, faulty):
    (finding,) = in_process(*WITH_MIN, "--cases", 8, *faulty("once"), status=1).json[0]["findings"]
    assert finding["flaky"]


def test_a_harness_error_is_loud_and_no_finding(in_process, faulty, tmp_path):
    (summary,) = in_process(*WITH_MIN, "--cases", 8, *faulty("adapter"), status=3).json
    assert summary["verdicts"].keys() == {"harness-error", "pass"}
    assert not summary["findings"]
    assert "a slip in the adapter" in (tmp_path / summary["harness_errors"][0] / "report.txt").read_text()


@pytest.mark.usefixtures("stand_in_driver")
def test_a_campaign_runs_on_the_gpu_device(in_process):
    (summary,) = in_process(*FUZZ, "--cases", 8, "--device", "gpu").json
    assert (summary["device"], summary["verdicts"]) == ("gpu", {"pass": 8})


@pytest.mark.parametrize(("defect", "cause"), [("stray-store", "guard zone"), ("wild-store", "illegal")])
@pytest.mark.usefixtures("stand_in_driver", "no_reduction")
def test_a_campaign_on_the_gpu_device_catches_a_bad_store_and_goes_on(in_process, faulty, defect, cause):
    args = ("--cases", 4, "--device", "gpu", *faulty(defect))
    (summary,) = in_process(*WITH_MIN, *args, status=1).json
    assert summary["verdicts"].keys() == {"out-of-bounds", "pass"}
    assert summary["findings"][0]["seen_by"] == ["gpu"]
    assert cause in summary["findings"][0]["message"]


@pytest.mark.gpu
def test_the_gpu_and_the_emulator_agree_with_the_interpreter_on_2000_cases(tilefuzz):
    for device in ("gpu", "emulator"):
        args = (*FUZZ, "--cases", 2000, "--device", device, "--out", device, "--corpus", "builtin")
        (summary,) = tilefuzz(*args, status=(0, 1)).json
        assert summary["devices"] == {device: summary["checked"]}
        assert summary["verdicts"]["pass"] >= 1960
        # NVIDIA's own tools miscompile a few.
        assert {finding["blame"] for finding in summary["findings"]} <= {"nvrtc", "ptxas"}
