"""A rough model of what each schedule step does to loops and blocks, against which steps are drawn.

Only a compiler knows what is legal. The model just makes most steps plausible.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from typing import assert_never

from tilefuzz.generators import config
from tilefuzz.generators.grammar.draft import Draft
from tilefuzz.ir.case import Ref, Step
from tilefuzz.ir.expressions import (
    Const,
    ExprBase,
    Load,
    Var,
)
from tilefuzz.ir.schedules import ROOT
from tilefuzz.ir.statements import (
    Alias,
    Alloc,
    Atomic,
    Barrier,
    Block,
    Body,
    Break,
    Call,
    ClippedStore,
    Continue,
    Copy,
    For,
    If,
    Kernel,
    Let,
    StmtBase,
    Store,
    TiledCopy,
    Transfer,
    WarpOp,
    While,
)
from tilefuzz.ir.traits import bodies, reads, writes
from tilefuzz.ir.walk import find, statements, walk


@dataclass(eq=False)
class Loop:
    name: str
    reduces: bool
    is_serial: bool = True


@dataclass(eq=False)
class Site:
    """A block. `loops` are those between it and its parent that a step can name, outermost first."""

    ref: Ref | str
    parent: Site | None
    loops: list[Loop]
    reads: list[str]
    writes: list[str]
    is_one_store: bool = True
    has_plain_store: bool = True
    plainly_read: list[str] = field(default_factory=list)
    has_init: bool = False


def _sites(body: Body, parent: Site | None, loops: list[Loop]) -> Iterator[Site]:
    for stmt in body:
        match stmt:
            case For(var=var, kind=kind, body=inner):
                yield from _sites(inner, parent, [*loops, Loop(var.name, False, kind == "range")])
            case Block():
                site = _site(stmt, parent, loops)
                yield site
                yield from _sites(stmt.body, site, [])
            case _:
                for inner in bodies(stmt):
                    yield from _sites(inner, parent, loops)


def bare_sites(body: Body, loops: list[Loop]) -> Iterator[Site]:
    """Give a site for each statement of a kernel with no blocks. Only its loops can be scheduled."""
    for stmt in body:
        match stmt:
            case For(var=var, kind=kind, body=inner):
                yield from bare_sites(inner, [*loops, Loop(var.name, False, kind == "range")])
            case If(_, then, otherwise):
                yield from bare_sites(then + otherwise, loops)
            case (
                Store() | Let() | Alloc() | Barrier() | Block() | Copy() | TiledCopy() | Alias() | Transfer()
            ):
                yield Site(ROOT, None, list(loops), [], [], is_one_store=False)
            case Atomic() | ClippedStore() | While() | Break() | Continue() | Call() | WarpOp():
                pass
            case _:
                assert_never(stmt)


def _site(block: Block, parent: Site | None, loops: list[Loop]) -> Site:
    reducing = {var.name for axis in block.axes if axis.kind == "reduce" for var in find(axis.value, Var)}
    for loop in loops:
        loop.reduces |= loop.name in reducing
    loads, stores = find(block.body, Load), find(block.body, Store)
    operations = [node for node in walk(block.body) if isinstance(node, (ExprBase, StmtBase))]
    read = list(dict.fromkeys(buffer.name for node in operations for buffer in reads(node)))
    written = list(dict.fromkeys(buffer.name for stmt in statements(block.body) for buffer in writes(stmt)))
    is_one_store = [block.body] == [(store,) for store in stores] and not reducing and written[0] not in read
    plainly_read = list(dict.fromkeys(load.buffer.name for load in loads if _is_plain(load)))
    has_plain_store = all(map(_is_plain, stores))
    facts = is_one_store, has_plain_store, plainly_read, bool(block.init)
    return Site(block.name, parent, list(loops), read, written, *facts)


def _is_plain(access: Load | Store) -> bool:
    return all(isinstance(index, Var | Const) for index in access.indices)


# What a step could be applied to: each entry, when called, takes the step.
Moves = list[Callable[[], None]]


class Model:
    def __init__(self, draft: Draft, kernel: Kernel) -> None:
        self.draft = draft
        self.choices = draft.choices
        self.sites = list(_sites(kernel.body, None, []))
        self.weights = config.STEP_WEIGHTS if self.sites else config.BLOCKLESS_STEP_WEIGHTS
        self.params = [buffer.name for buffer in kernel.buffers if not draft.on(config.MOVED_OUTPUTS)]
        self.nameable = {name for site in self.sites for name in site.reads + site.writes}
        self.bindings = [word for word in ("threads", "grid") if draft.allows(word)]
        self.steps: list[Step] = []
        self.doubtful = False

    def draw(self, count: int) -> tuple[Step, ...]:
        for _ in range(count):
            self._add_step()
        return tuple(self.steps)

    def _add_step(self) -> None:
        self.doubtful = self.draft.maybe(config.DOUBTFUL_STEPS)
        weights = dict(self.weights)
        while weights:
            op = self.choices.weighted(weights)
            if moves := self._moves(op):
                self.choices.pick(moves)()
                return
            del weights[op]

    def _moves(self, op: str) -> Moves:
        match op:
            case "split":
                return [partial(self._split, loop) for loop in self._loops()]
            case "fuse":
                return [
                    partial(self._fuse, a, b)
                    for a, b in self._pairs()
                    if self._likely(a.reduces == b.reduces)
                ]
            case "reorder":
                return [partial(self._reorder, a, b) for a, b in self._pairs()]
            case "vectorize" | "unroll" | "bind":
                return [partial(self._annotate, op, loop) for loop in self._loops() if self._suits(op, loop)]
            case "cache_read" | "cache_write":
                return self._cache_moves(op)
            case "compute_at" | "reverse_compute_at":
                return [
                    partial(self._move, op, site, *to) for site in self.sites for to in self._hosts(op, site)
                ]
        return [
            partial(self._inline, op, site) for site in self.sites if self._likely(self._inlines(op, site))
        ]

    def _likely(self, is_legal: bool) -> bool:
        return is_legal or self.doubtful

    def _record(self, op: str, *args: Loop | Ref | str | int, results: tuple[str, ...] = ()) -> None:
        self.steps.append(
            Step(op, tuple(Ref(arg.name) if isinstance(arg, Loop) else arg for arg in args), results)
        )

    # Loops

    def _loops(self) -> list[Loop]:
        loops = dict.fromkeys(loop for site in self.sites for loop in site.loops)
        return [loop for loop in loops if self._likely(loop.is_serial)]

    def _under(self, loop: Loop) -> list[Site]:
        return [site for site in self.sites if loop in site.loops]

    def _pairs(self) -> list[tuple[Loop, Loop]]:
        """Loops of which the second is all that the first holds."""
        pairs = dict.fromkeys(pair for site in self.sites for pair in pairwise(site.loops))
        return [
            (a, b)
            for a, b in pairs
            if self._likely(a.is_serial and b.is_serial and self._under(a) == self._under(b))
        ]

    def _substitute(self, old: list[Loop], new: list[Loop]) -> None:
        for site in self._under(old[-1]):
            end = site.loops.index(old[-1]) + 1
            site.loops[max(0, end - len(old)) : end] = new

    def _split(self, loop: Loop) -> None:
        halves = [Loop(self.draft.name(loop.name + half), loop.reduces) for half in "01"]
        factor = self.choices.pick(config.SPLIT_FACTORS)
        self._record("split", loop, factor, results=tuple(half.name for half in halves))
        self._substitute([loop], halves)

    def _fuse(self, outer: Loop, inner: Loop) -> None:
        fused = Loop(self.draft.name("fused"), outer.reduces or inner.reduces)
        self._record("fuse", outer, inner, results=(fused.name,))
        self._substitute([outer, inner], [fused])

    def _reorder(self, outer: Loop, inner: Loop) -> None:
        old, new = [outer, inner], [inner, outer]
        third = [b for a, b in self._pairs() if a is inner and b is not outer]
        if third and self.choices.boolean():
            old.append(third[0])
            new.insert(self.choices.integer(0, 2), third[0])
        self._record("reorder", *new)
        self._substitute(old, new)

    def _suits(self, op: str, loop: Loop) -> bool:
        if op == "bind":
            return bool(self.bindings) and self._likely(not loop.reduces)
        is_innermost = all(site.loops[-1] is loop for site in self._under(loop))
        return op == "unroll" or self._likely(is_innermost and not loop.reduces)

    def _annotate(self, op: str, loop: Loop) -> None:
        loop.is_serial = False
        if op == "bind":
            self._record(op, loop, self.bindings.pop(self.choices.below(len(self.bindings))))
        else:
            self._record(op, loop)

    # Blocks

    def _cache_moves(self, op: str) -> Moves:
        sites = self.sites
        if self.draft.maybe(config.ROOT_CACHES):
            read = [name for site in sites for name in site.reads]
            written = [name for site in sites for name in site.writes]
            sites = [Site(ROOT, None, [], read, written)]
        elif not self.draft.maybe(config.INNER_CACHES):
            sites = [site for site in sites if not site.parent]
        return [
            partial(self._cache, op, site, name)
            for site in sites
            for name in (site.reads if op == "cache_read" else site.writes)
            if name in self.nameable and self._likely(self._can_cache(op, site, name))
        ]

    def _can_cache(self, op: str, site: Site, name: str) -> bool:
        if op == "cache_read":
            return name not in site.writes and len(self._writers(site, name)) <= 1
        return self._writers(site, name) in ([site], []) or site.ref == ROOT

    def _cache(self, op: str, site: Site, name: str) -> None:
        cache = self.draft.name(f"{name}_{'in' if op == 'cache_read' else 'out'}")
        self._record(op, site.ref, Ref(name), self.draft.allowed(config.CACHE_SCOPES), results=(cache,))
        source, target = (name, cache) if op == "cache_read" else (cache, name)
        for user in self.sites:
            if site.ref == ROOT or _is_inside(user, site):
                for names in (user.reads, user.plainly_read, *([user.writes] if op == "cache_write" else [])):
                    names[:] = [cache if each == name else each for each in names]
        self.sites.append(Site(Ref(cache), site.parent, [], [source], [target], plainly_read=[source]))

    def _siblings(self, site: Site) -> list[Site]:
        return [other for other in self.sites if other.parent is site.parent]

    def _writers(self, site: Site, name: str) -> list[Site]:
        return [other for other in self._siblings(site) if name in other.writes]

    def _consumers(self, site: Site) -> list[Site]:
        return [other for other in self._siblings(site) if other is not site and _feeds(site, other)]

    def _producers(self, site: Site) -> list[Site]:
        return [other for other in self._siblings(site) if other is not site and _feeds(other, site)]

    def _is_output(self, site: Site) -> bool:
        return any(name in self.params for name in site.writes)

    def _hosts(self, op: str, site: Site) -> list[tuple[Site, Loop]]:
        """The loops that a block could move under, each with a block that is there already."""
        forward = op == "compute_at"
        partners = self._consumers(site) if forward else self._producers(site)
        if self.doubtful:
            partners = partners or self._siblings(site)
        elif (
            not partners
            or (forward and self._is_output(site))
            or any(name in site.reads for name in site.writes)
        ):
            return []
        return [
            (host, loop)
            for host in partners
            for loop in host.loops
            if loop not in site.loops
            and self._likely(all(loop in other.loops for other in partners) and (forward or not loop.reduces))
        ]

    def _move(self, op: str, site: Site, host: Site, loop: Loop) -> None:
        self._record(op, site.ref, loop)
        site.loops = host.loops[: host.loops.index(loop) + 1]

    def _inlines(self, op: str, site: Site) -> bool:
        if not site.is_one_store:
            return False
        if op == "compute_inline":
            return site.has_plain_store and not self._is_output(site) and bool(self._consumers(site))
        match self._producers(site):
            case [producer] if producer.is_one_store and not self._is_output(producer):
                return producer.writes[0] in site.plainly_read and self._consumers(producer) == [site]
        return False

    def _inline(self, op: str, site: Site) -> None:
        self._record(op, site.ref)
        if not self._inlines(op, site):
            return
        if op == "compute_inline":
            for consumer in self.sites:
                if _feeds(site, consumer):
                    consumer.reads = [name for name in consumer.reads if name not in site.writes] + site.reads
        else:
            (producer,) = self._producers(site)
            producer.reads += [name for name in site.reads if name not in producer.writes]
            producer.writes, producer.has_plain_store = site.writes, site.has_plain_store
        self.sites.remove(site)


def _feeds(producer: Site, consumer: Site) -> bool:
    return any(name in consumer.reads for name in producer.writes)


def _is_inside(site: Site | None, ancestor: Site) -> bool:
    return site is not None and (site is ancestor or _is_inside(site.parent, ancestor))
