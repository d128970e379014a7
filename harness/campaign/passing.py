"""Remember what has passed, since a case that no longer does is a regression, whatever it looks like.

A varied set of cases is kept whole, and runs first on every other build. Of many more only a digest is kept,
which knows them again if a seed is used again. A run with a baseline asks that instead, and remembers none.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tilefuzz.harness.campaign.explore import Record, text_digest
from tilefuzz.harness.campaign.runs import Run
from tilefuzz.harness.campaign.store import Json, Store, Table, rebuilt
from tilefuzz.harness.checking.judge import with_options
from tilefuzz.ir.parser import parse

CASES_KEPT = 512
# A seed that is used again starts again at its first case.
DIGESTS_OF_A_SEED = 50_000
DIGESTS_KEPT = 200_000
# A case takes the place of the dullest only if it is this much rarer, so that the set comes to rest.
MARGIN = 1.25


@dataclass
class KeptCase:
    text: str
    family: str
    # Its family, its constructs, and the passes that changed it.
    features: list[str]
    # The last build that had it.
    build: str
    # Where and when it last passed.
    passed_in: int
    device: str
    arch: str | None
    digest: str
    # One that fails rests until a finding that may stand for it is closed.
    is_resting: bool = False

    @classmethod
    def from_json(cls, data: Json) -> "KeptCase":
        if text_digest(data["text"]) != data["digest"]:
            raise ValueError("the case is not the one that was stored")
        return rebuilt(cls, data)


class Passing:
    """The rows that change go into `changes`, for the ledger's next commit. The last of `runs` is this."""

    def __init__(
        self,
        kept: dict[str, KeptCase],
        runs: Sequence[Run],
        store: Store,
        changes: dict[tuple[Table, str], Any],
    ) -> None:
        self.kept, self._run, self._store, self._changes = kept, runs[-1], store, changes
        last_of = {run.build: run.number for run in runs if run.build != self._run.build}
        # What passed in one run would have passed in each with that build.
        self._last_alike = {run.number: last_of.get(run.build, run.number) for run in runs}
        self._counts = Counter(feature for case in kept.values() for feature in case.features)
        self._dullest: str | None = None
        store.trim("passed", DIGESTS_KEPT - DIGESTS_OF_A_SEED)

    def due(self) -> list[str]:
        """Give the keys of the cases that this build has not had, unless the user's options alter them."""
        run, settings = self._run, self._run.settings

        def is_unaltered(kept: KeptCase) -> bool:
            return not settings.options or with_options(case := parse(kept.text), settings) == case

        others = {
            key: case for key, case in self.kept.items() if case.build != run.build and not case.is_resting
        }
        return [key for key, case in others.items() if case.arch == settings.arch and is_unaltered(case)]

    def passed(self, record: Record) -> None:
        run, device, text = self._run, record.outcome.device, record.text
        if run.is_gate:
            return
        if 0 <= record.index < DIGESTS_OF_A_SEED:
            self.remember(record.key, device)
        features = sorted({f"family {record.family}", *record.constructs, *record.outcome.changed_by})
        features.append(" ".join(features))
        if record.key not in self.kept and not self._has_room_for(features):
            return
        case = KeptCase(
            text, record.family, features, run.build, run.number, device, run.settings.arch, text_digest(text)
        )
        self.drop(record.key)
        self._counts.update(features)
        self._changes["kept", record.key] = self.kept[record.key] = case

    def remember(self, key: str, device: str) -> None:
        if not self._run.is_gate:
            self._changes["passed", key] = device, self._run.settings.arch, self._run.number

    def tried(self, key: str, has_passed: bool) -> None:
        case = self._changes["kept", key] = self.kept[key]
        case.build = self._run.build
        if has_passed:
            case.passed_in = self._run.number

    def wake(self, broke_in: int) -> None:
        """A bug that came in that run is gone, and the cases that broke with it may still fail."""
        for key, case in self.kept.items():
            if case.is_resting and case.passed_in < broke_in:
                self._changes["kept", key], case.is_resting = case, False

    def passed_in(self, key: str, device: str) -> int:
        """Give the run in which the digests say that a case last passed on this device, or 0."""
        row = (
            None
            if ("passed", key) in self._changes
            else self._store.get("passed", self._run.identity.target, key)
        )
        return row[2] if row and row[:2] == [device, self._run.settings.arch] else 0

    def failed(self, key: str, device: str) -> int:
        """If a case that does not pass did before, on this device, give the last run with that build."""
        kept = self.kept.get(key)
        if kept and (kept.device, kept.arch) == (device, self._run.settings.arch):
            self.tried(key, has_passed=False)
            passed_in, kept.is_resting = kept.passed_in, True
        elif not (passed_in := self.passed_in(key, device)):
            return 0
        self._changes["passed", key] = None
        return min(self._last_alike.get(passed_in, passed_in), self._run.number - 1)

    def drop(self, key: str) -> None:
        if case := self.kept.pop(key, None):
            self._counts.subtract(case.features)
            self._changes["kept", key] = self._dullest = None

    def _has_room_for(self, features: list[str]) -> bool:
        """Make room, if the case is rarer than the dullest of a full set."""
        if len(self.kept) < CASES_KEPT:
            return True
        dullest = self._dullest = self._dullest or min(
            self.kept, key=lambda key: self._rarity(self.kept[key].features)
        )
        if self._rarity(features, newcomers=1) <= MARGIN * self._rarity(self.kept[dullest].features):
            return False
        self.drop(dullest)
        return True

    def _rarity(self, features: list[str], newcomers: int = 0) -> float:
        """Each feature has one vote, which the cases that have it share."""
        return sum(1 / (self._counts[feature] + newcomers) for feature in features)
