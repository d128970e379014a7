"""Folders that a released tilefuzz wrote, damaged ones, and ones that are not ours to write."""

import json
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import pytest

# Commit 831e053 wrote it in three runs: one found a bug, the next saw that fixed and found another, and the
# last was stopped with 84 failures waiting, under "Nothing new".
RELEASED = Path(__file__).with_name("released") / "campaign-format-1.tar.gz"
RESUME = ("fuzz", "--json", "--out", "folder", "--family", "wraparound", "--plant", "wrap-once")


@pytest.fixture
def folder(tmp_path):
    with tarfile.open(RELEASED) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path / "folder"


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def alter(folder, statement):
    with closing(sqlite3.connect(folder / "campaign.sqlite")) as database, database:
        assert database.execute(statement).rowcount


def test_a_released_folder_is_reported_whole_and_left_as_it_is(in_process, folder):
    before = contents(folder)
    (summary,) = in_process("report", "folder", "--json").json
    assert (summary["run"], summary["checked"], len(summary["unexamined"])) == (3, 896, 84)
    assert len(summary["findings"]) == 2
    for finding in summary["findings"]:
        old = json.loads(before[folder / "findings" / finding["name"] / "finding.json"])
        # A failure that still waits used to be counted already.
        old["count"] -= finding["status"] == "known"
        assert {key: finding[key] for key in old.keys() - {"revision"}} | {"revision": old["revision"]} == old
    after = contents(folder)
    assert {file.name for file in before if after[file] != before[file]} == {
        "report.html",
        "summary.md",
        "junit.xml",
    }


def test_a_released_folder_goes_on_where_it_stopped(in_process, folder):
    alter(folder, "DELETE FROM unconfirmed WHERE rowid > (SELECT min(rowid) + 2 FROM unconfirmed)")
    (old,) = in_process("report", "folder", "--json").json
    (summary,) = in_process(*RESUME, "--cases", 1).json
    assert (summary["run"], summary["seed"], summary["unexamined"]) == (4, old["seed"], [])
    known, fixed = summary["findings"]
    assert [(f["name"], f["status"]) for f in (known, fixed)] == [
        (f["name"], f["status"]) for f in old["findings"]
    ]
    assert known["count"] == old["findings"][0]["count"] + 4 + summary["checked"] - summary["verdicts"].get(
        "pass", 0
    )


def test_a_released_finding_whose_blame_is_now_told_otherwise_stays_known(in_process, folder):
    alter(folder, "DELETE FROM unconfirmed")
    for column in ("key", "data"):
        alter(folder, f"""UPDATE buckets SET {column} = replace({column}, '"split-wraps"', '"codegen"')""")
    findings = in_process(*RESUME, "--cases", 1).json[0]["findings"]
    assert [(f["blame"], f["status"]) for f in findings] == [
        ("split-wraps", "known"),
        ("expand-copies", "fixed"),
    ]


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE buckets SET data = substr(data, 1, 90)",
        "UPDATE buckets SET data = json_set(data, '$.findings[0].count', 'many')",
        "UPDATE unconfirmed SET data = json_set(data, '$.text', 'def kernel(')",
        "UPDATE runs SET data = json_remove(data, '$.figures.constructs')",
        """UPDATE runs SET data = json_remove(data, '$.figures.families.wraparound.checked')""",
        "UPDATE series SET data = '[]'",
        "DELETE FROM runs WHERE key = '1'",
        None,
    ],
)
def test_a_damaged_state_is_a_clear_error_and_nothing_is_removed(in_process, folder, damage):
    if damage:
        alter(folder, damage)
    else:
        (folder / "campaign.sqlite").write_bytes(b"")
    before = contents(folder)
    for command in (RESUME, ("report", "folder")):
        assert "folder/campaign.sqlite is damaged" in in_process(*command, status=3).stderr
    assert contents(folder) == before


def test_findings_without_their_state_start_no_new_campaign(in_process, folder):
    for name in ("campaign.sqlite", "report.html", "summary.md", "junit.xml"):
        (folder / name).unlink()
    assert "has findings, but no campaign.sqlite" in in_process(*RESUME, status=2).stderr


def test_a_passing_case_that_is_damaged_is_a_clear_error(in_process, tmp_path):
    in_process("fuzz", "--cases", 1, "--out", ".")
    alter(tmp_path, "UPDATE kept SET data = replace(data, 'def kernel', 'def')")
    assert "is damaged" in in_process("fuzz", "--cases", 1, "--out", ".", status=3).stderr


def test_a_folder_of_a_later_format_is_left_alone(in_process, tmp_path):
    with closing(sqlite3.connect(tmp_path / "campaign.sqlite")) as database:
        database.execute("PRAGMA user_version = 99")
    assert "has format 99" in in_process("fuzz", "--out", ".", status=2).stderr
    assert "has format 99" in in_process("report", ".", status=2).stderr


def test_a_file_of_the_user_is_never_overwritten(in_process, tmp_path):
    (tmp_path / "summary.md").write_text("mine")
    assert "would overwrite summary.md" in in_process("fuzz", "--out", ".", status=2).stderr
    assert "no campaign folder" in in_process("report", ".", status=2).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["summary.md"]
