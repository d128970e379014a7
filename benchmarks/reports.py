"""How the time to write a campaign's reports grows, with its findings copied ten times over."""

import argparse
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from benchmarks.running import print_table
from tilefuzz.harness.campaign.store import Store
from tilefuzz.harness.report.files import write_reports
from tilefuzz.harness.report.night import Night


def row(night: Night, times: int) -> list[object]:
    with tempfile.TemporaryDirectory() as folder:
        store = Store(Path(folder), writes=True)
        changes: dict = {("runs", str(run.number)): run for run in night.runs}
        copies = [
            replace(
                bucket,
                signature=replace(bucket.signature, error=f"{bucket.signature.error} {copy}"),
                findings=[replace(finding, name=f"{finding.name}-{copy}") for finding in bucket.findings],
            )
            for copy in range(times)
            for bucket in night.groups.buckets.values()
        ]
        changes |= {("buckets", str(n)): bucket for n, bucket in enumerate(copies)}
        store.upgrade()
        store.save(night.run.identity.target, changes)
        store.close()
        # The findings' own files are written during a campaign, and not with its reports.
        write_reports(Night.stored(Path(folder), None))
        began = time.process_time()
        write_reports(larger := Night.stored(Path(folder), None))
        return [len(larger.findings), f"{time.process_time() - began:.2f}"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a campaign's; it is only read")
    night = Night.stored(parser.parse_args().folder, None)
    print_table(["Findings", "CPU-s to load and write"], (row(night, times) for times in (1, 10)))
