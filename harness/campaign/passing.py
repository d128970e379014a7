"""Remember what has passed, since a case that no longer does is a regression, whatever it looks like.

A varied set of cases is kept whole, and runs first on every other build. Of many more only a digest is kept,
which knows them again if a seed is used again.
"""

from collections import Counter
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
RESTING = "resting"


@dataclass
class KeptCase:
    text: str
    family: str
    # Its family, its constructs, and the passes that changed it.
    features: list[str]
    # Where it last passed. The build is `RESTING` for one that fails.
    build: str
    device: str
    arch: str | None
    digest: str
    # The build on which it stopped passing. It then rests until a finding from that build is closed.
    broke_on: str = ""

    @classmethod
    def from_json(cls, data: Json) -> "KeptCase":
        if text_digest(data["text"]) != data["digest"]:
            raise ValueError("the case is not the one that was stored")
        return rebuilt(cls, data)


class Passing:
    """The rows that change go into `changes`, for the ledger's next commit."""

    def __init__(
        self, kept: dict[str, KeptCase], run: Run, store: Store, changes: dict[tuple[Table, str], Any]
    ) -> None:
        self.kept, self._run, self._store, self._changes = kept, run, store, changes
        self._counts = Counter(feature for case in kept.values() for feature in case.features)
        self._dullest: str | None = None
        store.trim("passed", DIGESTS_KEPT - DIGESTS_OF_A_SEED)

    def due(self) -> list[str]:
        """Give the keys of the cases that this build has not had, unless the user's options alter them."""
        run, settings = self._run, self._run.settings

        def is_unaltered(kept: KeptCase) -> bool:
            return not settings.options or with_options(case := parse(kept.text), settings) == case

        others = {key: case for key, case in self.kept.items() if case.build not in (run.build, RESTING)}
        return [key for key, case in others.items() if case.arch == settings.arch and is_unaltered(case)]

    def passed(self, record: Record) -> None:
        device, arch = record.outcome.device, self._run.settings.arch
        if 0 <= record.index < DIGESTS_OF_A_SEED:
            self.remember(record.key, device)
        features = sorted({f"family {record.family}", *record.constructs, *record.outcome.changed_by})
        features.append(" ".join(features))
        if record.key not in self.kept and not self._has_room_for(features):
            return
        self._keep(
            record.key,
            KeptCase(
                record.text, record.family, features, self._run.build, device, arch, text_digest(record.text)
            ),
        )

    def remember(self, key: str, device: str) -> None:
        self._changes["passed", key] = device, self._run.settings.arch

    def passed_again(self, key: str) -> None:
        self._mark(key, self._run.build, broke_on="")

    def wake(self, broke_on: str) -> None:
        """A finding's own case is fixed, and those that broke with it may not be."""
        for key, case in self.kept.items():
            if case.broke_on and case.broke_on == broke_on:
                self._mark(key, "", broke_on)

    def has_passed(self, key: str, device: str) -> bool:
        place, target = (device, self._run.settings.arch), self._run.identity.target
        return ("passed", key) not in self._changes and self._store.holds("passed", target, key, place)

    def failed(self, key: str, device: str) -> str:
        """If a case that does not pass did before, on this device, give the build on which it stopped."""
        place, kept = (device, self._run.settings.arch), self.kept.get(key)
        if kept and (kept.device, kept.arch) == place:
            broke_on = kept.broke_on or self._run.build
            self._mark(key, RESTING, broke_on)
        elif self.has_passed(key, device):
            broke_on = self._run.build
        else:
            return ""
        self._changes["passed", key] = None
        return broke_on

    def drop(self, key: str) -> None:
        if case := self.kept.pop(key, None):
            self._counts.subtract(case.features)
            self._changes["kept", key] = self._dullest = None

    def _mark(self, key: str, build: str, broke_on: str) -> None:
        case = self._changes["kept", key] = self.kept[key]
        case.build, case.broke_on = build, broke_on

    def _keep(self, key: str, case: KeptCase) -> None:
        self.drop(key)
        self._counts.update(case.features)
        self._changes["kept", key] = self.kept[key] = case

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
