"""Apply a schedule to a kernel, one step at a time."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import cast

from tilefuzz.compiler.analysis.cursors import Cursor, root_of
from tilefuzz.compiler.errors import RefusedError
from tilefuzz.compiler.schedule import inlining, loops, motion
from tilefuzz.compiler.schedule.caches import Caching
from tilefuzz.compiler.schedule.nests import block_named, loop_named
from tilefuzz.ir.build import Names
from tilefuzz.ir.case import Ref, Step
from tilefuzz.ir.expressions import Scope
from tilefuzz.ir.statements import Block, Body, For, Kernel, LoopKind
from tilefuzz.ir.walk import statements
from tilefuzz.transforms.bodies import declared_names


@dataclass(frozen=True)
class NewCache:
    """The block `block` now has a cache of `elements` for `buffer`."""

    block: str
    buffer: str
    elements: int


@dataclass(frozen=True)
class Scheduled:
    """A kernel after some steps. `cache` is set only directly after `cache_read` or `cache_write`."""

    kernel: Kernel
    # Every name that the kernel has ever held, so that none comes back with another meaning.
    taken: frozenset[str]
    # What the steps returned: from the schedule's name to that of a loop or a block.
    results: Mapping[str, str] = field(default_factory=dict)
    # The blocks that copy to or from a cache.
    copies: frozenset[str] = frozenset()
    cache: NewCache | None = None


def start(kernel: Kernel) -> Scheduled:
    return Scheduled(kernel, _names_in(kernel))


def apply_step(state: Scheduled, step: Step) -> Scheduled:
    """Apply a step that has passed `check_schedule`. Raises `RefusedError` if it is not provably legal."""
    application = _Application(state, step)
    try:
        body = application.body()
    except RefusedError as refusal:
        raise RefusedError(f"{step.op}: {refusal}") from None
    returned, cache = application.returned, application.cache
    kernel = replace(state.kernel, body=body, level="lowered")
    return Scheduled(
        kernel,
        state.taken | _names_in(kernel),
        {**state.results, **dict(zip(step.results, returned, strict=False))},
        state.copies.union(returned) if cache else state.copies,
        cache,
    )


def _names_in(kernel: Kernel) -> frozenset[str]:
    blocks = [stmt.name for stmt in statements(kernel.body) if isinstance(stmt, Block)]
    return frozenset(declared_names(kernel) + blocks)


class _Application:
    """Resolves one step's arguments, and notes what the step returns."""

    def __init__(self, state: Scheduled, step: Step) -> None:
        self._state, self._step = state, step
        self._root = root_of(state.kernel.body)
        self._names = Names(state.taken)
        self.returned: list[str] = []
        self.cache: NewCache | None = None

    def body(self) -> Body:
        first, *rest = arguments = self._step.args
        match self._step.op:
            case "split":
                outer, inner = self._new_loops(f"{self._name(first)}_outer", f"{self._name(first)}_inner")
                return loops.split(self._loop(first), cast(int, rest[0]), outer, inner)
            case "fuse":
                (fused,) = self._new_loops("_".join(map(self._name, arguments)))
                return loops.fuse(self._loop(first), self._loop(rest[0]), fused)
            case "reorder":
                return loops.reorder([self._loop(argument) for argument in arguments])
            case "vectorize":
                return loops.annotate(self._loop(first), "vectorized")
            case "unroll":
                return loops.annotate(self._loop(first), "unrolled")
            case "bind":
                return loops.annotate(self._loop(first), cast(LoopKind, rest[0]))
            case "cache_read" | "cache_write":
                return self._cached(self._block(first), cast(Ref, rest[0]).name, cast(Scope, rest[1]))
            case "compute_at":
                return motion.compute_at(self._block(first), self._loop(rest[0]), self._names)
            case "reverse_compute_at":
                return motion.reverse_compute_at(self._block(first), self._loop(rest[0]), self._names)
            case "compute_inline":
                return inlining.compute_inline(self._block(first), self._state.copies)
            case "reverse_compute_inline":
                return inlining.reverse_compute_inline(self._block(first))
        raise RefusedError("the built-in compiler has no such step")

    def _cached(self, block: Cursor[Block], buffer: str, scope: Scope) -> Body:
        caching = Caching(block, buffer, scope, self._step.op == "cache_write", self._names)
        self.returned = [caching.cache.name]
        self.cache = NewCache(block.stmt.name, buffer, caching.cache.buffer.size)
        return caching.body()

    def _new_loops(self, *hints: str) -> list[str]:
        self.returned = [self._names.fresh(hint) for hint in self._step.results or hints]
        return self.returned

    def _name(self, argument: Ref | str | int) -> str:
        return (
            self._state.results.get(argument.name, argument.name)
            if isinstance(argument, Ref)
            else str(argument)
        )

    def _loop(self, argument: Ref | str | int) -> Cursor[For]:
        return loop_named(self._root, self._name(argument))

    def _block(self, argument: Ref | str | int) -> Cursor[Block]:
        return block_named(self._root, self._name(argument))
