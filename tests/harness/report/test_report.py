import shutil
from contextlib import closing
from xml.etree import ElementTree

import pytest

from tilefuzz import Outcome, Settings, Verdict
from tilefuzz.harness.campaign.explore import Record
from tilefuzz.harness.campaign.ledger import Ledger
from tilefuzz.harness.campaign.plan import Plan
from tilefuzz.harness.campaign.state import State
from tilefuzz.harness.campaign.store import Store
from tilefuzz.harness.checking.worker import Identity
from tilefuzz.harness.report.files import REPORTS
from tilefuzz.oracles.compare import Difference

MARKUP = '</pre><script>document.title = "ran"</script> | [x](y) & \x1b[31m \udcff ]]>'
CASE = """def kernel(größe: i32[4], B: i32[2, 2]):
    with block("<b>bold</b>"):
        B[0, 0] = größe[0]
        B[0, 1] = größe[1]
inputs = {"größe": [5, 6, 7, 8], "B": [-1, -2, -3, -4]}
"""
WRONG = (Difference(1, "B", 1, 6, 60, is_stray=False), Difference(1, "B", 3, -4, 8, is_stray=True))
OLD = Outcome(Verdict.WRONG_VALUE, "old", blame="unroll", seen_by=("cpu",))
CRASH = Outcome(Verdict.CRASH, MARKUP, blame="<i>pass</i>", seen_by=("compiler",))
STRAY = Outcome(
    Verdict.STRAY_WRITE, "stray", "", "cpu", ("cpu",), "split", f"---\n+++\n-a\n+{MARKUP}\n", WRONG
)


@pytest.fixture
def folder(in_process, tmp_path):
    """Two nights: the first finds one bug, and the second two more."""
    plan = Plan(Settings("tvm", python="/my builds/python"), ("mixed",), tmp_path, seed=1)
    times = {"seconds": 9.0, "cpu_seconds": 9.0}
    for outcomes in ([OLD], [Outcome(Verdict.PASS), CRASH, STRAY]):
        with closing(Store(tmp_path, writes=True)) as store:
            ledger = Ledger(
                plan, store, State.load(store, "tvm"), Identity("tvm", "1.0", "cpu"), "f", times.copy
            )
            ledger.checked(
                [
                    Record(n, "mixed", o, constructs={"where"}, text=CASE, key=str(n))
                    for n, o in enumerate(outcomes)
                ]
            )
            for failure in list(ledger.unconfirmed):
                ledger.confirmed(failure, failure.outcome)
            ledger.close("finished")
            ledger.commit()
    in_process("report", ".")
    return tmp_path


def test_junit_fails_for_news_only_and_holds_any_message(folder):
    suite = ElementTree.parse(folder / "junit.xml").getroot()[0]
    assert [suite.get(key) for key in ("tests", "failures", "skipped", "errors")] == ["4", "2", "1", "0"]
    stray, crash = suite.iter("failure")
    assert (stray.get("type"), crash.get("message")) == ("stray-write", "new: Store crashes `<i>pass</i>`")
    assert crash.text.startswith(MARKUP.replace("\x1b", "\ufffd").replace("\udcff", "\ufffd"))


def test_markdown_lists_the_news_as_plain_text(folder):
    lines = (folder / "summary.md").read_text().splitlines()
    assert lines[0] == "## tilefuzz: 2 new; 1 known"
    _, crash = (line for line in lines if line.startswith("| new"))
    assert r"\<\/pre\>\<script\>" in crash
    assert r"\| \[x\]\(y\)" in crash
    assert "with tvm 1.0 on the cpu, in 9 CPU-seconds." in lines[2]


def test_the_page_holds_no_markup_of_a_compiler_or_a_case(folder):
    page = (folder / "report.html").read_text()
    assert "&lt;script&gt;" in page
    assert not any(tag in page for tag in ("<script", "<i>", "<b>"))


def test_the_command_writes_the_same_reports_in_a_process_of_its_own(folder, tilefuzz):
    reports = {path: path.read_text() for path in (folder / name for name in REPORTS)}
    for path in reports:
        path.unlink()
    tilefuzz("report", ".")
    assert {path: path.read_text() for path in reports} == reports


@pytest.mark.browser
@pytest.mark.parametrize("width", [1280, 390])
def test_the_page_in_a_browser(folder, width):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_viewport_size({"width": width, "height": 800})
        requests, complaints = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.goto(url := (folder / "report.html").as_uri())
        assert (requests, complaints) == ([url], [])
        assert page.title() == "2 new; 1 known · tvm · tilefuzz"
        titles = page.locator(".finding strong").all_inner_texts()
        assert titles == [
            "Store overwrites an element that it should leave alone after `split`",
            "Store crashes `<i>pass</i>`",
            "Store silently gives wrong values with `unroll`",
        ]
        stray, crash, known = page.locator(".finding").all()
        cells = [cell.split("\n") for cell in stray.locator(".element:not(.labels)").all_inner_texts()]
        assert cells == [["0,0", "5", "5"], ["0,1", "6", "≠ 60"], ["1,0", "-3", "-3"], ["1,1", "-4", "! 8"]]
        colours = stray.locator(".actual").evaluate_all("all => all.map(e => getComputedStyle(e).color)")
        assert len(set(colours)) == 4
        assert stray.locator(".command").inner_text().endswith("--target tvm --python '/my builds/python'")
        assert "<script>" in crash.locator(".message").inner_text()
        assert not known.locator(".case").is_visible()
        known.locator("summary").click()
        assert 'block("<b>bold</b>")' in known.locator(".case").inner_text()
        assert page.locator("#runs tr").count() == 3
        assert page.evaluate("document.documentElement.scrollWidth") <= width
