"""Write a loop that has `stages` as a software pipeline, which Gluon leaves to its user.

Each load gets a ring of so many buffers in shared memory. A trip starts the copies of a later trip, and then
waits for its own, as in the tutorials `03-async-copy.py` and `04-tma.py`.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from tilefuzz.ir.case import Case
from tilefuzz.ir.dtypes import I32
from tilefuzz.ir.expressions import Const, Expr, Load, PaddedLoad, Select, Shape, Slice, Var
from tilefuzz.ir.shapes import shape_of
from tilefuzz.ir.statements import For, Kernel, Let
from tilefuzz.ir.walk import buffers_read, buffers_written, declared, find, header, substitute, walk
from tilefuzz.targets.gluon import shared
from tilefuzz.targets.gluon.functions import Function
from tilefuzz.targets.gluon.layouts import Layout
from tilefuzz.targets.gluon.policies import policy_keyword
from tilefuzz.targets.gluon.style import GluonStyle
from tilefuzz.targets.gluon.tensors import drawn_layout
from tilefuzz.targets.gluon.writer import GluonWriter, is_copyable
from tilefuzz.targets.triton import tiles
from tilefuzz.targets.triton.accesses import memory_accesses
from tilefuzz.targets.triton.addresses import MODEST
from tilefuzz.targets.triton.values import Value, where
from tilefuzz.transforms.affine import affine_of, expr_of
from tilefuzz.transforms.intervals import loop_interval

Loading = Load | PaddedLoad
# TMA writes only to a multiple of so many bytes, and the buffers of a ring lie end to end (PTX ISA).
TMA_ALIGNMENT = 128


def early_loads(loop: For, kernel: Kernel) -> dict[Loading, Loading]:
    """Map each load that an earlier trip could make to a form of it that has none of the body's variables."""
    is_steady = loop.var.dtype is I32 and isinstance(loop.step, Const) and loop.step.value > 0
    if not (loop.kind == "range" and loop.stages and is_steady):
        return {}
    constant, nodes = set(kernel.buffers) - buffers_written(kernel), list(walk(loop.body))
    inner, found = set(map(declared, nodes)), {}
    bindings: dict[Var, Expr] = {}
    for stmt in loop.body:
        own = list(walk(header(stmt)))
        if any(isinstance(node, Select) and node.lazy for node in own):
            continue
        for load in (node for node in own if isinstance(node, Loading) and _is_block(node)):
            early = substitute(load, bindings)
            is_known = len(memory_accesses(early)) == 1 and inner.isdisjoint(find(early, Var))
            if is_known and load.buffer in constant and nodes.count(load) == 1:
                found[load] = early
        if isinstance(stmt, Let) and not buffers_read(stmt.value):
            bindings[stmt.var] = substitute(stmt.value, bindings)
    return found


def _is_block(load: Loading) -> bool:
    return bool(shape_of(load)) and all(
        isinstance(each, Slice) or not shape_of(each) for each in load.indices
    )


@dataclass(frozen=True)
class Ring:
    """`buffers` names the ring of a load, and `arrivals` its mbarriers if TMA fills it."""

    early: Loading
    shape: Shape
    buffers: str
    arrivals: str
    stages: int
    # The variable that counts the trips of the loop.
    trip: str


class PipelineWriter(GluonWriter):
    def __init__(self, case: Case, style: GluonStyle) -> None:
        super().__init__(case, style)
        self._rings: dict[Loading, Ring] = {}

    @contextmanager
    def serial(self, loop: For, restated: For | None = None) -> Iterator[None]:
        loads = {} if restated else self._buffered(loop)
        if not (loads and loop.stages):
            with super().serial(loop, restated):
                yield
            return
        trip = self.assigned(self.fresh("trip"), Value("tl.full((), 0, tl.int32)")).text
        rings = {load: self._ring(load, early, loop.stages, trip) for load, early in loads.items()}
        ahead, has_groups = loop.stages - 1, not all(ring.arrivals for ring in rings.values())
        for slot in range(ahead):
            self._start_copies(loop, rings, _after(loop.start, loop, slot), str(slot))
        with super().serial(loop):
            self._start_copies(
                loop, rings, _after(loop.var, loop, ahead), f"({trip} + {ahead}) % {loop.stages}"
            )
            if has_groups:
                self._run("await_copies", {}, [f"ampere.async_copy.wait_group({ahead})"])
            self._rings |= rings
            yield
            self.lines.append(f"{trip} += 1")
        for load, ring in rings.items():
            del self._rings[load]
            if ring.arrivals:
                self._run("close_ring", {"arrivals": ring.arrivals}, _for_each("invalidate({})", ring.stages))

    def _buffered(self, loop: For) -> dict[Loading, Loading]:
        """Choose the loads of a loop that get a ring."""
        is_wanted = self.style.of("multibuffer", loop.var.name) and self.style.machine.has_copies
        if not is_wanted or self.axes or self.guards:
            return {}
        # The counter of a later trip must not overflow.
        if not all(self.interval(each).within(MODEST) for each in (loop.start, loop.stop, loop.step)):
            return {}
        return {
            load: early
            for load, early in early_loads(loop, self.source_kernel).items()
            if (_bytes(load) >= TMA_ALIGNMENT if load in self.described else is_copyable(load.buffer))
        }

    def _ring(self, load: Loading, early: Loading, stages: int, trip: str) -> Ring:
        buffer, shape, arrivals = load.buffer, shape_of(load), ""
        if load in self.described:
            descriptor, arrivals = self.described[load][0], self.fresh("arrivals")
            shape, layout = descriptor.block, self.descriptor_layout(descriptor)
            lines = [f"arrivals = hopper.mbarrier.allocate_mbarrier({stages})"]
            lines += [*_for_each("init({}, count=1)", stages), "return arrivals"]
            self.assigned(arrivals, self._called("open_ring", {}, lines))
        else:
            make = shared.KINDS.get(str(self.style.of("shared", buffer.name)), shared.swizzled)
            make = make if math.prod(shape) > 1 else shared.swizzled
            layout = make(shape, buffer.dtype, self.style.variant_of(buffer.name, "shared")).text
        lines = [f"return {shared.allocation(buffer.dtype, (stages, *shape), layout)}"]
        buffers = self.named("ring", self._called("allocate_ring", {}, lines)).text
        return Ring(early, shape, buffers, arrivals, stages, trip)

    def _start_copies(self, loop: For, rings: Mapping[Loading, Ring], counter: Expr, slot: str) -> None:
        """Fill a slot of each ring for the trip that has this counter, if the loop gets so far."""
        later = self.placeholder(self.assigned(self.fresh("later"), *self.typed(counter)), counter)
        with self.suite(f"if {self.expr(later < loop.stop).text}:"):
            self.ranges[later] = loop_interval(loop, self.ranges)
            for load, ring in rings.items():
                early = substitute(ring.early, {loop.var: later})
                if ring.arrivals:
                    self.described[early] = self.described[load]
                    self._start_tma(early, ring, slot)
                else:
                    self._start_copy(early, ring, slot)
        if not all(ring.arrivals for ring in rings.values()):
            # An empty group keeps the count right.
            self._run("commit_copies", {}, ["ampere.async_copy.commit_group()"])

    def _start_tma(self, load: Loading, ring: Ring, slot: str) -> None:
        descriptor, _, corner = self.descriptor(load)
        policy = policy_keyword(self.style, load.buffer.name, "tma")
        lines = [
            "hopper.mbarrier.expect(arrivals.index(slot), descriptor.block_type.nbytes)",
            "hopper.fence_async_shared()",
            f"hopper.tma.async_load(descriptor, corner, arrivals.index(slot), ring.index(slot){policy})",
        ]
        given = {"descriptor": descriptor, "corner": corner, "arrivals": ring.arrivals}
        self._run("fill_slot", {**given, "ring": ring.buffers, "slot": slot}, lines)

    def _start_copy(self, load: Loading, ring: Ring, slot: str) -> None:
        pointers, mask = self.address(load)
        tensors = {"pointers": pointers.text} | ({"mask": mask.text} if mask else {})
        policy = policy_keyword(self.style, load.buffer.name, "copy")
        lines = [f"ampere.async_copy.async_load(ring.index(slot), {', '.join(tensors)}{policy})"]
        parameters = dict.fromkeys(("ring", "slot")) | dict.fromkeys(tensors, self._layout(ring))
        function = self.functions.name("fill_slot", Function(parameters, lines))
        self.lines.append(f"{function}({', '.join([ring.buffers, slot, *tensors.values()])})")

    def load(self, load: Loading, other: Value | None = None) -> Value:
        if not (ring := self._rings.get(load)):
            return super().load(load, other)
        given, slot, layout = (
            {"ring": ring.buffers, "trip": ring.trip},
            f"trip % {ring.stages}",
            self._layout(ring),
        )
        lines = [f"return ring.index({slot}).load({layout})"]
        if ring.arrivals:
            given["arrivals"] = ring.arrivals
            # Without `deps`, a ring that nothing reads gives up its memory while TMA still fills it.
            phase = f"trip // {ring.stages} % 2"
            lines.insert(0, f"hopper.mbarrier.wait(arrivals.index({slot}), {phase}, deps=[ring])")
        function = self.functions.name("read_slot", Function(dict.fromkeys(given), lines, ring.shape, layout))
        loaded = tiles.reshaped(Value(f"{function}({', '.join(given.values())})"), ring.shape, shape_of(load))
        if isinstance(load, PaddedLoad) and not ring.arrivals and (mask := self.address(load)[1]):
            # A copy does not say what its disabled lanes hold.
            loaded = where(mask, loaded, self.expr(load.pad))
        return self.named("loaded", loaded)

    def _layout(self, ring: Ring) -> Layout:
        return drawn_layout(self.style, ring.early.buffer.name, ring.shape)

    def _called(self, hint: str, arguments: Mapping[str, str], lines: Sequence[str]) -> Value:
        """Write a call of a function with these lines, which takes and gives no tensor."""
        function = self.functions.name(hint, Function(dict.fromkeys(arguments), lines))
        return Value(f"{function}({', '.join(arguments.values())})")

    def _run(self, hint: str, arguments: Mapping[str, str], lines: Sequence[str]) -> None:
        self.lines.append(self._called(hint, arguments, lines).text)


def _after(counter: Expr, loop: For, trips: int) -> Expr:
    """Give a loop's counter so many trips later."""
    return expr_of(affine_of(counter + loop.step * trips), I32)


def _bytes(load: Loading) -> int:
    return math.prod(shape_of(load)) * load.dtype.bytes


def _for_each(step: str, stages: int) -> list[str]:
    """Write a step for each mbarrier of a ring."""
    return [
        f"for slot in gl.static_range({stages}):",
        f"    hopper.mbarrier.{step.format('arrivals.index(slot)')}",
    ]
