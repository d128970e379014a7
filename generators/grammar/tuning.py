"""Draw the tuning steps among the others: those on reductions, on layouts and on software pipelines."""

from functools import partial

from tilefuzz.generators.config import Feature
from tilefuzz.generators.grammar.draft import Draft
from tilefuzz.generators.grammar.schedule_model import Loop, Model, Moves, Site
from tilefuzz.ir.case import Ref, Step
from tilefuzz.ir.expressions import TRUE, Binary, Buffer, Const
from tilefuzz.ir.schedules import NUMBERS, WORDS
from tilefuzz.ir.statements import Alloc, Block, Kernel, Store
from tilefuzz.ir.walk import find

TUNED_SCHEDULES = Feature(0.6)
# These join `STEP_WEIGHTS`. Those that seldom have anywhere to go weigh more.
WEIGHTS = {"decompose_reduction": 14, "rfactor": 60, "transform_layout": 10, "storage_align": 7}
PIPELINES = Feature(0.5)  # the schedule ends by pipelining a loop
PREFETCHES = Feature(0.6)  # before that, an operand gets a cache in a loop, so that there are two stages
STAGE_GAPS = (1, 1, 1, 2, 3, 0)
LAYOUT_SIZES = (2, 2, 4, 3, 1, 1, 8)
ALIGNMENTS = (2, 4, 8, 3, 16, 32, 1)
# The layouts that make two axes of one. The others work on two.
_SPLITTING = ("tile", "interleave")


class TuningModel(Model):
    def __init__(self, draft: Draft, kernel: Kernel) -> None:
        super().__init__(draft, kernel)
        if self.sites:
            self.weights = self.weights | WEIGHTS
        self.ranks = {buffer.name: len(buffer.shape) for buffer in find(kernel, Buffer)}
        self.interface = {buffer.name for buffer in kernel.buffers}
        self.factorable = {block.name for block in find(kernel, Block) if _is_factorable(block)}
        self.open_blocks: dict[Ref | str, int] = {
            block.name: max(1, sum(not isinstance(stmt, Alloc) for stmt in block.body))
            for block in find(kernel, Block)
            if block.where == TRUE
        }

    def draw(self, count: int) -> tuple[Step, ...]:
        """Draw `count` steps, and perhaps a pipeline. That comes last, since it counts a loop's parts."""
        super().draw(count)
        self.doubtful = False
        if self.draft.on(PIPELINES):
            if self.draft.on(PREFETCHES):
                self._prefetch()
            if loops := [loop for loop in self._loops() if len(self._parts(loop)) > 1]:
                self._pipeline(self.choices.pick(loops))
        return tuple(self.steps)

    def _moves(self, op: str) -> Moves:
        reductions = [site for site in self.sites if self._likely(site.has_init)]
        # A parameter's layout is the caller's to choose.
        producers = [site for site in self.sites if site.writes and site.writes[0] not in self.interface]
        match op:
            case "decompose_reduction":
                return [
                    partial(self._decompose, site, loop)
                    for site in reductions
                    for depth, loop in enumerate(site.loops)
                    if self._likely(not any(outer.reduces for outer in site.loops[:depth]))
                ]
            case "rfactor":
                return [
                    partial(self._rfactor, site, loop)
                    for site in reductions
                    if self._likely(site.ref in self.factorable)
                    for loop in site.loops
                    if site.writes and self._likely(loop.reduces and loop.is_serial)
                ]
            case "transform_layout":
                return [partial(self._relayout, site) for site in producers]
            case "storage_align":
                return [partial(self._align, site) for site in producers]
        return super()._moves(op)

    def _cache(self, op: str, site: Site, name: str) -> None:
        super()._cache(op, site, name)
        self.ranks[self.steps[-1].results[0]] = self.ranks[name]

    def _move(self, op: str, site: Site, host: Site, loop: Loop) -> None:
        super()._move(op, site, host, loop)
        if site is not host:
            self._place(site, host, after=op == "reverse_compute_at")

    def _place(self, site: Site, neighbour: Site, after: bool = False) -> None:
        """Keep the blocks in the order of the kernel, which a pipeline's stages follow."""
        self.sites = [other for other in self.sites if other is not site]
        self.sites.insert(self.sites.index(neighbour) + after, site)

    def _decompose(self, site: Site, loop: Loop) -> None:
        name = self.draft.name("init")
        self._record("decompose_reduction", site.ref, loop, results=(name,))
        site.has_init = False
        around = site.loops[: site.loops.index(loop)]
        self._place(Site(Ref(name), site.parent, around, [], list(site.writes), is_one_store=False), site)

    def _rfactor(self, site: Site, loop: Loop) -> None:
        name, output = self.draft.name("partial"), site.writes[0]
        self._record("rfactor", loop, self.choices.integer(0, self.ranks[output]), results=(name,))
        self.ranks[name] = self.ranks[output] + 1
        # Both blocks get new loops, which no step can name.
        operands = [name if each == output else each for each in site.reads]
        self.sites.append(Site(Ref(name), site.parent, [], operands, [name], is_one_store=False))
        site.loops, site.reads = [], [name, output]

    def _relayout(self, site: Site) -> None:
        buffer = site.writes[0]
        rank = self.ranks[buffer]
        layout = self.choices.pick(WORDS["layout"] if rank > 1 else _SPLITTING)
        last = rank - 1 if layout in _SPLITTING else rank - 2
        axis, size = self.choices.integer(0, last), self.choices.pick(LAYOUT_SIZES)
        self._record("transform_layout", site.ref, layout, axis, size)
        self.ranks[buffer] += layout in _SPLITTING

    def _align(self, site: Site) -> None:
        axis, factor = self.choices.below(self.ranks[site.writes[0]]), self.choices.pick(ALIGNMENTS)
        self._record("storage_align", site.ref, axis, factor, self.choices.integer(0, factor))

    def _prefetch(self) -> None:
        operands = [
            (site, name)
            for site in self.sites
            for name in site.reads
            if site.loops and name in self.nameable and self._can_cache("cache_read", site, name)
        ]
        if operands:
            site, name = self.choices.pick(operands)
            self._cache("cache_read", site, name)
            self._move("compute_at", self.sites[-1], site, self.choices.pick(site.loops))

    def _parts(self, loop: Loop) -> list[Loop | Site]:
        """List what lies directly in a loop: its inner loops, and the blocks that lie in none."""
        parts = (
            site if site.loops[-1] is loop else site.loops[site.loops.index(loop) + 1]
            for site in self._under(loop)
        )
        return list(dict.fromkeys(parts))

    def _statements(self, part: Loop | Site) -> int:
        """Count a part's statements as a pipeline does, which looks into a block that has no predicate."""
        if isinstance(part, Loop) or part.ref not in self.open_blocks:
            return 1
        return self.open_blocks[part.ref] + part.has_init

    def _pipeline(self, loop: Loop) -> None:
        # No statement runs in an earlier stage than one before it, which may be its producer.
        stage, stages = 0, []
        for part in self._parts(loop):
            stages += [stage] * self._statements(part)
            stage = min(stage + self.choices.pick(STAGE_GAPS), NUMBERS["stage"][1])
        self._record("software_pipeline", loop, self.choices.pick(WORDS["order"]), *stages)


def _is_factorable(block: Block) -> bool:
    """Tell whether a block is one sum or product that starts from the identity, as `rfactor` needs."""
    match block.init, block.body:
        case (Store(value=Const(start)),), (Store(value=Binary(op)),):
            return (op, start) in (("+", 0), ("*", 1))
    return False
