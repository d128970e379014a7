from tilefuzz import Outcome, Verdict
from tilefuzz.harness.campaign.explore import Record
from tilefuzz.harness.campaign.tally import Tally

PASSES = ("pipeline", "fence", "verify")


def test_reach_is_a_share_of_the_watched_programs_alone():
    tally = Tally()
    for family, changed_by, watched in [
        ("matmul", ("pipeline", "fence", "pipeline"), PASSES),
        ("matmul", (), PASSES),
        ("matmul", (), ()),
        ("atomics", ("fence",), PASSES[1:]),
        ("atomics", ("fence",), PASSES),
        ("mixed", (), ()),
    ]:
        tally.add(Record(0, family, Outcome(Verdict.PASS, changed_by=changed_by, watched=watched)))
    assert tally.as_json()["reach"] == {
        "watched": 4,
        "passes": {
            "pipeline": {"share": 0.25, "families": {"matmul": 0.5}},
            "fence": {"share": 0.75, "families": {"atomics": 1.0, "matmul": 0.5}},
            "verify": {"share": 0.0, "families": {}},
        },
        "never_reached": ["verify"],
    }


def test_the_page_shows_what_a_campaign_reached(in_process, tmp_path):
    arguments = ("--family", "copy-layouts", "--cases", 4, "--seed", 1, "--device", "emulator", "--json")
    reach = in_process("fuzz", *arguments).json[0]["reach"]
    assert (reach["watched"], reach["passes"]["form-launches"]["share"]) == (4, 1.0)
    assert "lower-tiles" in reach["never_reached"]
    assert "Never reached:</strong> lower-tiles, " in (tmp_path / "tilefuzz-out/report.html").read_text()
