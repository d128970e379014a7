"""Run a case's schedule and then the lowering passes, with the verifier after each."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from tilefuzz.compiler.cuda.program import Program, write_program
from tilefuzz.compiler.errors import RefusedError, require
from tilefuzz.compiler.passes.expand_copies import expand_copies
from tilefuzz.compiler.passes.expand_transfers import expand_transfers
from tilefuzz.compiler.passes.flatten import flatten
from tilefuzz.compiler.passes.form_launches import form_launches
from tilefuzz.compiler.passes.fuse_masks import fuse_masks
from tilefuzz.compiler.passes.lower_warps import lower_warps
from tilefuzz.compiler.passes.map_threads import DEFAULT_THREADS, map_threads
from tilefuzz.compiler.passes.normalize_loops import normalize_loops
from tilefuzz.compiler.passes.partition_copies import partition_copies
from tilefuzz.compiler.passes.place_barriers import place_barriers
from tilefuzz.compiler.passes.place_buffers import place_buffers
from tilefuzz.compiler.passes.simplify import simplify
from tilefuzz.compiler.passes.split_wraps import split_wraps
from tilefuzz.compiler.passes.stage_casts import stage_casts
from tilefuzz.compiler.passes.vectorize import vectorize
from tilefuzz.compiler.schedule.apply import NewCache, apply_step, start
from tilefuzz.ir.case import Ref, Step
from tilefuzz.ir.outcomes import CODEGEN
from tilefuzz.ir.statements import Kernel
from tilefuzz.ir.typecheck import verify
from tilefuzz.transforms.lower_blocks import lower_blocks
from tilefuzz.transforms.lower_control import inline_calls, lower_jumps
from tilefuzz.transforms.lower_tiles import lower_tiles

# These come before the schedule, which knows only plain loops. Each gives a source kernel.
SOURCE_PASSES: Mapping[str, Callable[[Kernel], Kernel]] = {
    "lower-tiles": lower_tiles,
    "inline-calls": inline_calls,
    "lower-jumps": lower_jumps,
    "lower-warps": lower_warps,
}


def passes(threads: int = DEFAULT_THREADS) -> Mapping[str, Callable[[Kernel], Kernel]]:
    """Give the lowering passes in order. Each relies on what those before it have established."""
    return {
        "lower-blocks": lower_blocks,
        "partition-copies": partition_copies,
        "normalize-loops": normalize_loops,
        "flatten": flatten,
        "expand-copies": expand_copies,
        "simplify": simplify,
        "split-wraps": split_wraps,
        "stage-casts": stage_casts,
        "fuse-masks": fuse_masks,
        "expand-transfers": expand_transfers,
        "form-launches": form_launches,
        "map-threads": partial(map_threads, threads=threads),
        "place-buffers": place_buffers,
        "vectorize": vectorize,
        "place-barriers": place_barriers,
    }


PASS_NAMES = (*SOURCE_PASSES, *passes())


class Compilation:
    """One kernel on its way down. If a step or a pass raises, the attributes tell how far it came."""

    def __init__(
        self,
        kernel: Kernel,
        schedule: Sequence[Step] = (),
        threads: int = DEFAULT_THREADS,
        skip_refused: bool = False,
    ) -> None:
        self.kernel = kernel
        self.running = ""
        # What made the present kernel. A pass that only raises its level is not in `changed_by`.
        self.made_by = ""
        self.changed_by: list[str] = []
        self.skipped_steps: list[int] = []
        # For each new cache: the step, and the kernel that it was applied to.
        self.caches: list[tuple[str, Kernel, NewCache]] = []
        self._work = self._run(schedule, threads, skip_refused)

    def advance(self) -> bool:
        """Go on to the next stage: a step, or a pass that changes the kernel. False if there is none."""
        return next(self._work, False)

    def finish(self, name: str) -> Program:
        """Run what is left. The functions of the program have names that begin with `name`."""
        while self.advance():
            pass
        self.running = CODEGEN
        return write_program(self.kernel, name)

    def _run(self, schedule: Sequence[Step], threads: int, skip_refused: bool) -> Iterator[bool]:
        for self.running, lower in SOURCE_PASSES.items():
            if (loops := lower(self.kernel)) is not self.kernel:
                self._adopt(replace(loops, level="lowered"))
                yield True
                # A schedule starts from a source kernel.
                self.kernel = loops
        if schedule:
            yield from self._schedule(schedule, skip_refused)
        self.kernel = replace(self.kernel, level="lowered")
        for self.running, lower in passes(threads).items():
            if self._adopt(lower(self.kernel)):
                yield True

    def _schedule(self, schedule: Sequence[Step], skip_refused: bool) -> Iterator[bool]:
        state = start(self.kernel)
        lost: set[Ref] = set()
        for position, step in enumerate(schedule):
            self.running = step.op
            try:
                require(lost.isdisjoint(step.args), "it uses what a skipped step would have returned")
                state = apply_step(state, step)
            except RefusedError:
                if not skip_refused:
                    raise
                self.skipped_steps.append(position)
                lost.update(map(Ref, step.results))
                continue
            if state.cache:
                self.caches.append((step.op, self.kernel, state.cache))
            self.kernel = replace(self.kernel, level="lowered")
            self._adopt(state.kernel)
            yield True

    def _adopt(self, kernel: Kernel) -> bool:
        """Whether the running step or pass changed anything."""
        if kernel == self.kernel:
            return False
        verify(kernel)
        if kernel.body != self.kernel.body:
            self.changed_by.append(self.running)
        self.kernel, self.made_by = kernel, self.running
        return True
