"""Sort the corpus's known failures by their causes."""

import tomllib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from packaging.specifiers import SpecifierSet

from tilefuzz.harness.campaign.groups import KINDS
from tilefuzz.harness.checking.corpus import BUILT_IN, case_files
from tilefuzz.ir.case import Case, KnownFailure
from tilefuzz.ir.outcomes import NVRTC, PTXAS
from tilefuzz.ir.parser import read_case

LABELS = tomllib.loads(Path(__file__).with_name("causes.toml").read_text(encoding="utf-8"))
NVIDIA = "nvidia"


@dataclass(frozen=True)
class Sighting:
    """One `known` entry of one case."""

    path: Path
    case: Case
    known: KnownFailure

    @property
    def is_in_nvidias_tools(self) -> bool:
        return self.known.blame in (NVRTC, PTXAS)

    @property
    def title(self) -> str:
        return "NVRTC or ptxas" if self.is_in_nvidias_tools else LABELS["targets"][self.known.target]["title"]

    @property
    def code_base(self) -> str:
        return NVIDIA if self.is_in_nvidias_tools else LABELS["targets"][self.known.target]["code_base"]

    @property
    def is_live(self) -> bool:
        if self.is_in_nvidias_tools:
            return True
        return SpecifierSet(self.known.versions).contains(LABELS["targets"][self.known.target]["newest"])


@dataclass(frozen=True)
class Cause:
    code_base: str
    mechanism: str
    sightings: Sequence[Sighting]

    @property
    def is_live(self) -> bool:
        return any(each.is_live for each in self.sightings)

    @property
    def shown(self) -> list[Sighting]:
        """The sightings in the newest releases, or all if there are none."""
        return [each for each in self.sightings if each.is_live or not self.is_live]

    @property
    def kind(self) -> str:
        return min((v.kind for each in self.shown for v in each.known.verdicts), key=KINDS.index)

    @property
    def is_intended(self) -> bool:
        return all(each.known.intended for each in self.sightings)

    @property
    def links(self) -> list[str]:
        return list(
            filter(None, dict.fromkeys(each.known.link or each.known.intended for each in self.sightings))
        )


def causes(corpus: Path = BUILT_IN, shared: Mapping[str, Any] = LABELS["causes"]) -> list[Cause]:
    """A case is one cause in each code base, unless `shared` lists it with others."""
    sightings: dict[str, dict[str, list[Sighting]]] = defaultdict(lambda: defaultdict(list))
    for path in case_files([corpus]):
        case = read_case(path)
        for each in (Sighting(path.relative_to(corpus), case, known) for known in case.known):
            if each.known.verdicts[0].is_finding:
                sightings[each.code_base][path.stem].append(each)
    found = []
    for code_base, by_case in sightings.items():
        for group in shared.get(code_base, ()):
            if unknown := set(group["cases"]) - by_case.keys():
                raise ValueError(f"these have two causes in {code_base}, or none: {sorted(unknown)}")
            own = [each for name in group["cases"] for each in by_case.pop(name)]
            found.append(Cause(code_base, group.get("mechanism") or _mechanism(own), own))
        found += (Cause(code_base, _mechanism(own), own) for own in by_case.values())
    return sorted(found, key=lambda cause: (KINDS.index(cause.kind), cause.sightings[0].path.stem))


def _mechanism(sightings: Sequence[Sighting]) -> str:
    title = next((each.known.title for each in sightings if each.known.title), "")
    return f"{title}." if title else sightings[0].case.doc_line
