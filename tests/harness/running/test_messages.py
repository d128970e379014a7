from tilefuzz.harness.running.messages import Progress, describe_fault
from tilefuzz.ir.outcomes import Fault, Verdict


def test_a_fault_quotes_each_line_of_source_once(tmp_path):
    (source := tmp_path / "kernel.py").write_text("def kernel():\n    store(x)\n")
    quote = f"st; // {source}:2\nld; // {source}:2\nbar; // {tmp_path}/gone.py:1"
    lines = describe_fault("kernel", Fault(Verdict.RACE, "two threads meet", quote)).splitlines()
    assert lines[0] == "race in kernel: two threads meet"
    assert [line.strip() for line in lines[1:]] == [*quote.splitlines(), f"{source}:2: store(x)"]


def test_progress_is_told_every_five_seconds_of_one_launch():
    told, now = [], 0
    progress = Progress(told.append, lambda: now)
    now = 100
    progress.start("scan")
    for done, now in enumerate([101, 104, 106, 107, 112]):  # noqa: B007
        progress(done, 8)
    assert told == ["scan: 2 of 8 blocks done after 6 s", "scan: 4 of 8 blocks done after 12 s"]
