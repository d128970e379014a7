"""Try the passes' candidates, and keep each simpler one that fails the same way."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice

from tilefuzz.harness.checking.checker import Checker
from tilefuzz.harness.checking.judge import Outcome, with_options
from tilefuzz.harness.checking.signature import signature
from tilefuzz.harness.checking.worker import WorkerLostError
from tilefuzz.harness.reduce import control, copies, expressions, ordinary, sizes, structure, tiles
from tilefuzz.harness.reduce.oracle import Goal, first_alike, shortcut_for
from tilefuzz.harness.reduce.order import complexity, count_degenerate, count_extreme
from tilefuzz.ir.case import Case, CaseError
from tilefuzz.ir.outcomes import Verdict
from tilefuzz.ir.parser import parse
from tilefuzz.ir.printer import print_case
from tilefuzz.oracles.expected import steps_after_edit

Pass = Callable[[Case], Iterator[Case]]

# What makes every later try cheaper comes first: fewer runs, steps and statements.
COARSE: tuple[Pass, ...] = (
    sizes.drop_runs,
    sizes.drop_plain_options,
    structure.drop_steps,
    control.drop_calls,
    tiles.keep_one_output,
    tiles.store_early,
    structure.drop_statements,
    control.restore_loops,
    structure.drop_buffers,
    structure.promote_temporaries,
    structure.unwrap,
    tiles.inline_all,
    structure.inline_bindings,
    control.inline_variables,
)
# These free more statements to go, so they alternate with the coarse ones.
MEDIUM: tuple[Pass, ...] = (
    sizes.drop_all_data,
    sizes.drop_options,
    ordinary.ordinary_constants,
    tiles.drop_edges,
    tiles.prune_tiles,
    tiles.plain_tile_operations,
    tiles.shrink_tiles,
    expressions.plain_statements,
    control.plain_control,
    expressions.prune_expressions,
    expressions.plain_functions,
    structure.merge_buffers,
    structure.retarget_steps,
    expressions.plain_types,
    expressions.fix_scalars,
    expressions.fold_constants,
    copies.shrink_tilings,
    copies.shrink_layouts,
    sizes.shrink_extents,
)
# These only make numbers smaller, and cost the most tries.
FINE: tuple[Pass, ...] = (
    sizes.trim_buffers,
    expressions.shrink_constants,
    sizes.shrink_buffers,
    sizes.shrink_factors,
    sizes.plain_inputs,
    ordinary.ordinary_inputs,
)
CANDIDATES_PER_CALL = 8
OVERTIME_SECONDS = 30


class Reducer:
    """`case` and `outcome` are the best so far, also after an interrupt and a call of `settle`."""

    def __init__(
        self,
        checker: Checker,
        case: Case,
        outcome: Outcome,
        clock: Callable[[], float] = time.monotonic,
        avoids: Callable[[Case], bool] = lambda _: False,
        keeps_verdict: bool = False,
        is_repeat: Callable[[Case], bool] = lambda _: False,
    ) -> None:
        self._clock, self._avoids, self._is_repeat = clock, avoids, is_repeat
        self.checker, self.case, self.outcome = checker, case, outcome
        verdict = outcome.verdict if keeps_verdict else None
        self.goal = Goal(signature(case, outcome), verdict, shows_in_run=not outcome.is_only_in_stage)
        self._steps = steps_after_edit(case)
        # Whether only numbers were left to shrink when the time ran out.
        self.is_minimal = False
        self._deadline = 0.0
        self._tried: set[str] = set()
        # Ever simpler candidates since `case` was last checked in full.
        self._accepted: list[Case] = []
        self._shortcut = shortcut_for(outcome)

    def run(self, seconds: float) -> None:
        self._deadline = self._clock() + seconds
        if self._shortcut == "stage" and self.goal.verdict:
            # The guilty stage may show another symptom than the finished kernel does.
            self._shortcut = "stage" if self._first_alike([print_case(self.case)]) == 0 else None
        self._shrink()
        if not self.settle():
            # The stage's fault no longer reaches the kernel's results, or the blame has slipped.
            self._shortcut, self.is_minimal = None, False
            self._tried.clear()
            self._shrink()
            self.settle()

    def settle(self) -> bool:
        """Move `case` to the simplest accepted candidate that holds up in full. True if that is the last."""
        accepted, self._accepted = self._accepted, []
        low, high = -1, len(accepted)
        while high - low > 1:
            probe = high - 1 if high == len(accepted) else (low + high) // 2
            outcome = self.checker.check(accepted[probe])
            if self.goal.is_met(accepted[probe], outcome):
                low, self.case, self.outcome = probe, accepted[probe], outcome
            else:
                high = probe
        return high == len(accepted)

    @property
    def _best(self) -> Case:
        return self._accepted[-1] if self._accepted else self.case

    @property
    def _has_time(self) -> bool:
        return self._clock() < self._deadline

    def _shrink(self) -> None:
        while self._has_time:
            if self._round(COARSE) or self._round(MEDIUM):
                continue
            self.is_minimal = self.is_minimal or self._has_time
            # A case that only repeats a known one is not worth the tries that make its numbers smaller.
            if self._is_repeat(self._best) or not self._round(FINE):
                break

    def _round(self, passes: Sequence[Pass]) -> bool:
        before = len(self._accepted)
        for reduction in passes:
            # After a success the pass goes on from the same position, as what came before has just failed.
            position: int | None = 0
            while position is not None:
                position = self._improve(reduction, position)
        return len(self._accepted) > before

    def _improve(self, reduction: Pass, start: int) -> int | None:
        candidates = self._candidates(reduction, start)
        while batch := list(islice(candidates, CANDIDATES_PER_CALL)):
            found = self._first_alike([text for _, text, _ in batch])
            self._tried.update(text for _, text, _ in batch[:found])
            if found is not None:
                self._accepted.append(batch[found][2])
                return batch[found][0]
        return None

    def _candidates(self, reduction: Pass, start: int) -> Iterator[tuple[int, str, Case]]:
        bound = complexity(self._best)
        limits = {count: count(self._best) for count in (count_degenerate, count_extreme)}
        for position, candidate in islice(enumerate(reduction(self._best)), start, None):
            if not self._has_time:
                return
            # The user's options apply to every try, so the result has to keep them.
            whole = with_options(replace(candidate, known=(), targets=()), self.checker.worker.settings)
            text = ""
            try:
                text = print_case(structure.without_dead_code(whole, self._best))
                if text in self._tried:
                    continue
                # Reading the text back checks its types, and is what a user of the result will do.
                case = parse(text)
            except CaseError:
                self._tried.add(text)
                continue
            is_simpler = complexity(case) < bound and all(count(case) <= n for count, n in limits.items())
            if is_simpler and not self._avoids(case):
                yield position, text, case

    def _first_alike(self, texts: Sequence[str]) -> int | None:
        seconds = self.checker.seconds_for(texts[0], [])
        if self.outcome.verdict is not Verdict.TIMEOUT:
            # A candidate that hangs must not break the budget.
            seconds = min(seconds, max(0, self._deadline - self._clock()) + OVERTIME_SECONDS)
        try:
            return self.checker.worker.call(
                seconds, first_alike, texts, self.goal, self._shortcut, self._steps
            )
        except WorkerLostError as lost:
            if len(texts) == 1:
                return 0 if self.goal.is_met(self.case, lost.outcome) else None
        alike = (n for n, text in enumerate(texts) if self._has_time and self._first_alike([text]) == 0)
        return next(alike, None)
