"""All that a folder holds for one target. It is read whole, so that damage shows before anything changes."""

from dataclasses import dataclass

from tilefuzz.harness.campaign.failures import Failure
from tilefuzz.harness.campaign.groups import Bucket, Groups
from tilefuzz.harness.campaign.passing import KeptCase
from tilefuzz.harness.campaign.runs import Run, Series
from tilefuzz.harness.campaign.store import Store


@dataclass(frozen=True)
class State:
    # By number, the oldest first.
    runs: dict[int, Run]
    series: dict[str, Series]
    groups: Groups
    # Each with the key of its row.
    unconfirmed: dict[Failure, str]
    kept: dict[str, KeptCase]
    # Over all targets.
    last_run: int

    @classmethod
    def load(cls, store: Store, target: str) -> "State":
        every_run = store.load("runs", Run.from_json).values()
        runs = {run.number: run for run in every_run if run.identity.target == target}
        groups = Groups(store.load("buckets", Bucket.from_json, target).values())
        for finding in groups.findings():
            if not {finding.found_in, finding.failed_in} <= runs.keys():
                raise store.damage(f"a run of the finding {finding.name} is missing")
        return cls(
            runs,
            store.load("series", Series.from_json, target),
            groups,
            {failure: key for key, failure in store.load("unconfirmed", Failure.from_json, target).items()},
            store.load("kept", KeptCase.from_json, target),
            max((run.number for run in every_run), default=0),
        )
