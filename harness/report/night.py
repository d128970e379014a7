"""What every report tells of: one target's last run, and all of its findings."""

import difflib
from collections.abc import Collection, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from tilefuzz.harness.campaign.entries import entries, unexamined_entries
from tilefuzz.harness.campaign.failures import Failure, Finding, News
from tilefuzz.harness.campaign.groups import Groups
from tilefuzz.harness.campaign.runs import Run
from tilefuzz.harness.campaign.state import State
from tilefuzz.harness.campaign.store import Json, Store
from tilefuzz.ir.outcomes import NOWHERE, Verdict
from tilefuzz.targets.target import UsageError

PARTS_NAMED = 3


@dataclass(frozen=True)
class Night:
    root: Path
    # The oldest first.
    runs: Sequence[Run]
    groups: Groups
    unconfirmed: Collection[Failure] = ()
    # The error that ended the latest try, which may have come before it counted as a run.
    breakdown: str = ""

    @classmethod
    def stored(cls, root: Path, target: str | None) -> "Night":
        with closing(Store(root, writes=False)) as store, store.snapshot():
            runs = list(store.load("runs", Run.from_json, target).values())
            if not runs:
                raise UsageError(f"{root} holds no run" + (f" of {target}" if target else ""))
            state = State.load(store, runs[-1].identity.target)
        return cls(root, list(state.runs.values()), state.groups, state.unconfirmed)

    @property
    def run(self) -> Run:
        return self.runs[-1]

    @cached_property
    def findings(self) -> dict[Finding, Json]:
        return entries(self.root, self.groups.buckets.values(), {run.number: run for run in self.runs})

    @cached_property
    def unexamined(self) -> dict[Failure, Json]:
        return unexamined_entries(self.root, self.groups, self.unconfirmed, self.runs)

    @cached_property
    def unexamined_groups(self) -> list[list[Json]]:
        """Group the unexamined failures by verdict and blame, and by whether they fail the run."""
        groups: dict[object, list[Json]] = {}
        for entry in self.unexamined.values():
            groups.setdefault((title(entry), entry["fails_run"]), []).append(entry)
        return list(groups.values())

    @property
    def fails(self) -> bool:
        alarms = [entry["fails_run"] for entry in (*self.findings.values(), *self.unexamined.values())]
        return any(alarms) or bool(self.run.figures["checked_less"])

    @cached_property
    def summary(self) -> Json:
        run = self.run
        head = {
            **vars(run.identity),
            "run": run.number,
            "seed": run.seed,
            "interrupted": run.state != "finished",
        }
        lists = {"findings": list(self.findings.values()), "unexamined": list(self.unexamined.values())}
        return head | {"fails_run": self.fails} | run.figures | lists

    @property
    def headline(self) -> str:
        if self.breakdown:
            return "The campaign broke down"
        news = [
            entry["status"]
            for entry in self.findings.values()
            if entry["is_news"] and not entry["is_intended"]
        ]
        told = [f"{news.count(status)} {status}" for status in News if status in news]
        fixed = len(self.run.figures["comparison"]["fixed"])
        unexamined = [f"{len(self.unexamined)} unexamined"] * bool(self.unexamined)
        is_alarming = any(entry["fails_run"] for entry in self.unexamined.values())
        told += unexamined * is_alarming + ["far fewer cases checked"] * bool(
            self.run.figures["checked_less"]
        )
        known = sum(entry["status"] is News.KNOWN for entry in self.findings.values())
        parts = [
            ", ".join(told) or "nothing new",
            *[f"{known} known"] * bool(known),
            *[f"{fixed} fixed since the baseline"] * bool(fixed),
            *unexamined * (not is_alarming),
        ]
        return "; ".join(parts).capitalize()

    @property
    def verdict_rows(self) -> list[list[str]]:
        """A table with its header: the counts by family."""
        figures = self.run.figures
        verdicts = [verdict for verdict in Verdict if verdict in figures["verdicts"]]
        counts = [*figures["families"].items(), ("all", figures)]
        rows = [
            [name, *(str(own["verdicts"].get(verdict, 0)) for verdict in verdicts)] for name, own in counts
        ]
        return [["family", *verdicts], *rows]

    @property
    def sentences(self) -> list[str]:
        """Say what the run did."""
        run, figures = self.run, self.run.figures
        devices = " and the ".join(figures["devices"] or [run.identity.device])
        apart = sum(entry["only_simulated"] for entry in self.findings.values() if entry["is_news"])
        before, rechecked = figures["checked_before"], figures["rechecked"]
        where = "with nothing to run them on" if devices == NOWHERE else f"on the {devices}"
        compiled = figures["verdicts"].get(Verdict.COMPILED, 0)
        said = {
            "Interrupted.": run.state == "interrupted",
            "This run is still going, or was killed.": run.state == "running",
            f"Checked {figures['checked']} of {figures['cases']} cases with {run.identity.target}"
            f" {run.identity.version} {where}, in {figures['cpu_seconds']:.0f} CPU-seconds.": True,
            f"Of the rest, {compiled} were only compiled, since nothing here can run them.": compiled,
            **dict.fromkeys([*self._comparison, *map(self._aim, figures["aim"])], True),
            **dict.fromkeys(figures["checked_less"], True),
            f"First ran {rechecked} cases again that had passed on another build.": rechecked,
            f"Earlier runs had checked {before} cases of this seed.": before,
            f"Coverage guidance tried {figures['interpreted']} on the interpreter.": figures["interpreted"],
            f"It died and started again {figures['guide_restarts']} times.": figures["guide_restarts"],
            f"Drew less of: {', '.join(figures['steering'])}.": figures["steering"],
            f"Only the emulator or an interpreted stage saw {apart} of these findings.": apart,
        }
        return [sentence for sentence, holds in said.items() if holds]

    @property
    def _comparison(self) -> list[str]:
        run, own = self.run, self.run.figures["comparison"]
        old = run.figures["verdicts"].get(Verdict.FAILED_BEFORE, 0) + own["missed_baseline"]
        both, differing, declined = own["passed_on_both"], own["differing"], own["declined_before"]
        unrun = own["no_longer_run"]
        said = {
            f"The baseline is {run.identity.baseline}.": True,
            "It has the same files as the build under test.": run.files == run.baseline_files,
            f"It does not handle {old} of the failing cases either, so those are no findings.": old,
            f"It declines {declined} of those, so fuzz without it to see how they fail.": declined,
            f"{unrun} cases that ran on the baseline were only compiled, and so not checked.": unrun,
            f"The builds emit other code for {differing} of {both} passing cases that both had.": both,
        }
        return [sentence for sentence, holds in said.items() if holds and run.is_gate]

    def _aim(self, name: str) -> str:
        """Say how well the run has hit a pass that the user aimed at."""
        families = self.run.figures["families"].values()
        met = {
            *self.run.figures["reach"]["passes"],
            *(each for own in families for each in own["changed_by"]),
        }
        spelt = {each.casefold(): each for each in met}
        if found := spelt.get(name.casefold()):
            return f"{found} changed {sum(own['changed_by'].get(found, 0) for own in families)} cases."
        close = [spelt[each] for each in difflib.get_close_matches(name.casefold(), spelt, n=1)]
        return f"No case met a pass called {name}." + "".join(f" Is it {each}?" for each in close)

    @property
    def problems(self) -> list[str]:
        """List the reasons why the run itself cannot be trusted."""
        summary = self.summary
        found = [f"The campaign broke down: {self.breakdown}"] * bool(self.breakdown)
        found += [
            f"Harness error, which is a bug in tilefuzz: see {path}" for path in summary["harness_errors"]
        ]
        # A run that was killed at its very end leaves the next one nothing to draw.
        had_nothing_left = summary["checked_before"] and not summary["cases"] and not summary["interrupted"]
        is_early = self.run.state == "interrupted" and not summary["cases"]
        # Replays and rechecks come first, and their news stands.
        only_compiles = self.run.identity.device == NOWHERE and summary["verdicts"].get(Verdict.COMPILED)
        if summary["checked"] or only_compiles or had_nothing_left or (is_early and self.fails):
            return found
        return [*found, "It stopped before its first case." if is_early else "Nothing could be checked."]


def title(entry: Json) -> str:
    """An unexamined failure has no title of its own, since its case is not reduced."""
    return str(entry.get("title") or verdict_and_blame(entry))


def verdict_and_blame(entry: Json) -> str:
    return f"{entry['verdict']} in {entry['blame']}" if entry["blame"] else str(entry["verdict"])


def notes(entry: Json) -> list[str]:
    is_excused = entry["status"] in (News.NEW, News.REGRESSED) and not entry["fails_run"]
    unusual = entry["unusual"]
    needs = ", ".join(unusual[:PARTS_NAMED]) + " and more" * (len(unusual) > PARTS_NAMED)
    first_stage = entry.get("on_baseline", {}).get("first_stage")
    said = {
        verdict_and_blame(entry): True,
        f"{entry['count']} case{'s' * (entry['count'] != 1)}": True,
        f"also {', '.join(entry['verdicts'][1:])}": entry["verdicts"][1:],
        "passed before": entry["passed_before"],
        f"the builds first differ after {first_stage}": first_stage,
        f"seen by: {', '.join(entry['seen_by'])}": entry["seen_by"],
        "flaky": entry["flaky"],
        f"needs {needs}": unusual and entry["reductions"],
        "not reduced": not entry["reductions"],
        "does not fail the run": is_excused,
    }
    return [note for note, holds in said.items() if holds]


def unexamined_notes(group: Sequence[Json]) -> list[str]:
    said = {
        f"{len(group)} case{'s' * (len(group) != 1)}": True,
        "passed before": any(entry["passed_before"] for entry in group),
        "not confirmed": not any(entry["confirmed"] for entry in group),
        "like a known finding": all(entry["looks_like"] for entry in group),
        "does not fail the run": not group[0]["fails_run"],
    }
    return [note for note, holds in said.items() if holds]
