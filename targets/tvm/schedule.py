"""Write the steps of a schedule as calls of `tvm.s_tir.Schedule`."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import cast

from tilefuzz.ir.case import Ref, Step
from tilefuzz.ir.schedules import ROOT, SIGNATURES
from tilefuzz.ir.statements import Block, For, Kernel, Stmt, While
from tilefuzz.ir.walk import Node, children, find
from tilefuzz.targets.outside.errors import UnsupportedError
from tilefuzz.targets.outside.writer import Identifiers
from tilefuzz.targets.tvm.threads import is_one_thread
from tilefuzz.targets.tvm.writer import THREAD_AXES, StirWriter

_HANDLES = ("loop", "block")
# The index maps of `transform_layout`, on the indices `i` of a buffer of the shape `n`. `a` is the axis,
# `b` the next one and `s` the size.
_INDEX_MAPS = {
    "tile": "[*i[:{a}], i[{a}] // {s}, *i[{b}:], i[{a}] % {s}]",
    "transpose": "[*i[:{a}], *i[{b} : {b} + {s}], i[{a}], *i[{b} + {s} :]]",
    "interleave": "[*i[:{a}], i[{a}] % {s}, i[{a}] // {s}, *i[{b}:]]",
    "regroup": "[*i[:{a}], (flat := i[{a}] * n[{b}] + i[{b}]) // {s}, flat % {s}, *i[{b} + 1 :]]",
}
# The steps take the position of a buffer among a block's regions, which earlier steps can change.
_POSITION = '''\
def position(name, regions):
    """Where a buffer comes among those that a block reads or writes."""
    buffers = [region.source if hasattr(region, "source") else region.buffer for region in regions]
    # If it is none of them, TVM refuses the position past the end.
    return [*(buffer.name for buffer in buffers), name].index(name)
'''
_RELAYOUT = '''\
class InapplicableError(Exception):
    """The step does not apply to this kernel, through no fault of TVM's."""


def relayout(sch, block, rank, index_map):
    """Transform the first buffer that a block writes: a temporary with at least `rank` axes."""
    written = [each.source if hasattr(each, "source") else each.buffer for each in sch.get(block).writes]
    function = sch.mod["main"]
    parameters = [getattr(function, "buffer_map", {}).get(each, each) for each in function.params]
    if not written or len(written[0].shape) < rank or any(map(written[0].same_as, parameters)):
        raise InapplicableError(f"the block's first result is no temporary with {rank} or more axes")
    shape, zero = written[0].shape, tvm.tirx.const(0, str(written[0].dtype))
    sch.transform_layout(block, ("write", 0), lambda *indices: index_map(indices, shape), pad_value=zero)
'''
HELPERS = {"cache_read": _POSITION, "cache_write": _POSITION, "transform_layout": _RELAYOUT}


@dataclass(frozen=True)
class Call:
    """The code for the step at `position`. It uses the Python variables in `needs`."""

    position: int
    op: str
    code: str
    needs: tuple[str, ...]


class ScheduleWriter:
    def __init__(self, kernel: Kernel, writer: StirWriter, cuda: bool) -> None:
        self.writer = writer
        self.cuda = cuda
        self.variable = Identifiers()
        self.lookups: dict[str, str] = {}
        self.loops = {loop.var.name: (block, depth) for loop, block, depth in _nameable_loops(kernel)}
        self.has_blocks = bool(find(kernel, Block))
        repeated = tuple(find(kernel, While))
        self.repeated: set[object] = {block.name for block in find(repeated, Block)}
        self.repeated.update(Ref(loop.var.name) for loop in find(repeated, For))
        self.results: set[str] = set()
        self.one_thread = cuda and is_one_thread(kernel)

    def call(self, position: int, step: Step) -> Call:
        takes = SIGNATURES[step.op].kinds(step)
        needs = tuple(
            self._handle(arg) for kind, arg in zip(takes, step.args, strict=True) if kind in _HANDLES
        )
        self.results.update(step.results)
        return Call(position, step.op, self._code(step, needs), needs)

    def _code(self, step: Step, handles: tuple[str, ...]) -> str:
        results = ", ".join(map(self.variable, step.results))
        match step.op, step.args:
            case "transform_layout", (_, str(layout), int(axis), size):
                index_map = _INDEX_MAPS[layout].format(a=axis, b=axis + 1, s=size)
                rank = axis + 1 + (layout == "regroup")
                return f"relayout(sch, {handles[0]}, {rank}, lambda i, n: {index_map})"
            case "software_pipeline", (_, order, *stages):
                return _pipeline(handles[0], order == "latest-first", cast(list[int], stages))
            case "rfactor", _ if self.one_thread:
                # The new buffer has the scope of the result, and a launch cannot allocate global memory.
                block = results or self.variable("partial", "result")
                return f'{block} = sch.{self._method(step, handles)}\nsch.set_scope({block}, 0, "local")'
        call = f"sch.{self._method(step, handles)}"
        return f"{results} = {call}" if results else call

    def _method(self, step: Step, handles: tuple[str, ...]) -> str:
        match step.op, step.args:
            case "split", (_, factor):
                return f"split({handles[0]}, [None, {factor}])"
            case "bind", (_, str(binding)) if self.cuda:
                return f'bind({handles[0]}, "{THREAD_AXES[binding]}")'
            case "bind", _:
                return f"parallel({handles[0]})"
            case "cache_read" | "cache_write", (_, Ref(buffer), scope):
                regions = f"sch.get({handles[0]}).{step.op.removeprefix('cache_')}s"
                return (
                    f'{step.op}({handles[0]}, position("{self.writer.name(buffer)}", {regions}), "{scope}")'
                )
            case "storage_align", (_, axis, factor, offset):
                return f"storage_align({handles[0]}, 0, {axis}, {factor}, {offset})"
            case "rfactor", (_, axis):
                return f"rfactor({handles[0]}, {axis})"
        return f"{step.op}({', '.join(handles)})"

    def _handle(self, argument: Ref | str | int) -> str:
        """The Python variable that holds a block or a loop. All are looked up before any step moves them."""
        if not self.has_blocks:
            raise UnsupportedError("TVM schedules only kernels that have blocks")
        if argument in self.repeated:
            raise UnsupportedError("TVM schedules nothing inside a while loop")
        if not isinstance(argument, Ref):
            name = ROOT if argument == ROOT else self.writer.block_name(str(argument))
            variable = self.variable(str(argument), "block")
            self.lookups.setdefault(variable, f'sch.get_sblock("{name}")')
            return variable
        variable = self.variable(argument.name)
        if argument.name not in self.results:
            if argument.name not in self.loops:
                raise UnsupportedError(
                    f"TVM finds a loop through a block in it, and {argument.name} has none"
                )
            block, depth = self.loops[argument.name]
            self.lookups.setdefault(variable, f"sch.get_loops({self._handle(block)})[{depth}]")
        return variable


def _pipeline(loop: str, latest_first: bool, stages: list[int]) -> str:
    """Annotate a loop with its statements' stages, and with the place of each in the pipelined body."""
    ranked = sorted(range(len(stages)), key=lambda statement: -stages[statement] * latest_first)
    annotations = {"stage": stages, "order": list(map(ranked.index, range(len(stages))))}
    return "\n".join(
        f'sch.annotate({loop}, "software_pipeline_{key}", {values})' for key, values in annotations.items()
    )


def _nameable_loops(node: Node, around: tuple[For, ...] = ()) -> Iterator[tuple[For, str, int]]:
    """Yield each loop around a block of its scope, with that block and its depth among the block's loops."""
    if isinstance(node, Block):
        yield from ((loop, node.name, depth) for depth, loop in enumerate(around))
        around = ()
    for child in children(node):
        if isinstance(child, Stmt):
            yield from _nameable_loops(child, (*around, node) if isinstance(node, For) else around)
