import pytest

from tilefuzz import read_case

FUZZ = ("fuzz", "--seed", 1, "--json")
# A family whose first cases include some with `min`, which is what the test defects wait for.
WITH_MIN = (*FUZZ, "--family", "index-arithmetic", "--jobs", 1)


def test_a_sound_compiler_gives_no_finding_and_the_same_cases_for_any_jobs(tilefuzz):
    (one,), (two,) = (tilefuzz(*FUZZ, "--cases", 48, "--jobs", jobs).json for jobs in (1, 2))
    assert (one["verdicts"], one["findings"]) == ({"pass": 48}, [])
    assert one["families"] == two["families"]
    assert 0 < one["compiler_cpu_seconds"] < one["cpu_seconds"]


def test_a_campaign_ends_when_its_cpu_time_is_spent(tilefuzz):
    (summary,) = tilefuzz(*FUZZ, "--cpu-time", "5s", "--jobs", 1, "--cases", 10_000).json
    assert summary["cpu_seconds"] >= 5
    assert summary["cases"] < 10_000


def test_a_planted_fault_comes_back_reduced_blamed_and_counted(tilefuzz, tmp_path):
    plant = ("--plant", "predicate-by-rank")
    (summary,) = tilefuzz(*FUZZ, "--cases", 16, "--family", "copy-layouts", *plant, status=1).json
    (finding,) = summary["findings"]
    assert finding["count"] == summary["verdicts"]["internal-error"] > 1
    assert (finding["blame"], finding["flaky"]) == ("expand-copies", False)
    path = tmp_path / finding["path"]
    assert len(read_case(path).kernel.body) == 1
    assert list((tmp_path / "tilefuzz-out/findings").iterdir()) == [path.parent]
    assert tilefuzz("check", path, *plant, "--json", status=1).json[0]["blame"] == "expand-copies"


def test_a_segfault_costs_only_its_own_case(tilefuzz, faulty):
    (summary,) = tilefuzz(*WITH_MIN, "--cases", 4, "--time", "2s", *faulty("segfault"), status=1).json
    assert summary["verdicts"].keys() == {"crash", "pass"}
    assert summary["checked"] == 4


def test_a_compiler_that_eats_memory_is_stopped(tilefuzz, faulty):
    args = ("--cases", 4, "--time", "1s", "--memory", 1024, *faulty("greed"))
    (finding,) = tilefuzz(*WITH_MIN, *args, status=1).json[0]["findings"]
    assert (finding["verdict"], finding["message"]) == ("crash", "it needed more than 1024 MB of memory")


def test_a_run_that_checks_nothing_fails(tilefuzz, faulty, tmp_path):
    assert "Nothing could be checked" in tilefuzz(*FUZZ, "--cases", 2, *faulty("refusal"), status=3).stderr
    assert 'errors="1"' in (tmp_path / "tilefuzz-out/junit.xml").read_text()


def test_a_failure_that_does_not_repeat_is_flaky(tilefuzz, faulty):
    (finding,) = tilefuzz(*WITH_MIN, "--cases", 8, *faulty("once"), status=1).json[0]["findings"]
    assert finding["flaky"]


def test_a_harness_error_is_loud_and_no_finding(tilefuzz, faulty, tmp_path):
    (summary,) = tilefuzz(*WITH_MIN, "--cases", 8, *faulty("adapter"), status=3).json
    assert summary["verdicts"].keys() == {"harness-error", "pass"}
    assert not summary["findings"]
    assert "a slip in the adapter" in (tmp_path / summary["harness_errors"][0] / "report.txt").read_text()


@pytest.mark.usefixtures("stand_in_driver")
def test_a_campaign_runs_on_the_gpu_device(tilefuzz):
    (summary,) = tilefuzz(*FUZZ, "--cases", 24, "--jobs", 1, "--device", "gpu").json
    assert (summary["device"], summary["verdicts"]) == ("gpu", {"pass": 24})


@pytest.mark.parametrize(("defect", "cause"), [("stray-store", "guard zone"), ("wild-store", "illegal")])
@pytest.mark.usefixtures("stand_in_driver")
def test_a_campaign_on_the_gpu_device_catches_a_bad_store_and_goes_on(tilefuzz, faulty, defect, cause):
    args = ("--cases", 4, "--time", "2s", "--device", "gpu", *faulty(defect))
    (summary,) = tilefuzz(*WITH_MIN, *args, status=1).json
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
