"""Write the steps of a schedule as calls of `tvm.s_tir.Schedule`."""

from collections.abc import Iterator
from dataclasses import dataclass

from tilefuzz.ir.case import Ref, Step
from tilefuzz.ir.schedules import ROOT, SIGNATURES
from tilefuzz.ir.statements import (
    Block,
    For,
    Kernel,
    Stmt,
)
from tilefuzz.ir.walk import Node, children, find
from tilefuzz.targets.outside.errors import UnsupportedError
from tilefuzz.targets.outside.writer import (
    Identifiers,
)
from tilefuzz.targets.tvm.writer import THREAD_AXES, StirWriter

_HANDLES = ("loop", "block")
# The steps take the position of a buffer among a block's regions, which earlier steps can change.
POSITION_HELPER = '''\
def position(name, regions):
    """Where a buffer comes among those that a block reads or writes."""
    buffers = [region.source if hasattr(region, "source") else region.buffer for region in regions]
    # If it is none of them, TVM refuses the position past the end.
    return [*(buffer.name for buffer in buffers), name].index(name)
'''


@dataclass(frozen=True)
class Call:
    """The line of code for the step at `position`. It uses the Python variables in `needs`."""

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
        self.results: set[str] = set()

    def call(self, position: int, step: Step) -> Call:
        signature = SIGNATURES[step.op]
        takes = signature.takes * len(step.args) if signature.variadic else signature.takes
        needs = tuple(
            self._handle(arg) for kind, arg in zip(takes, step.args, strict=True) if kind in _HANDLES
        )
        code = f"sch.{self._method(step, needs)}"
        if step.results:
            self.results.update(step.results)
            code = f"{', '.join(map(self.variable, step.results))} = {code}"
        return Call(position, step.op, code, needs)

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
        return f"{step.op}({', '.join(handles)})"

    def _handle(self, argument: Ref | str | int) -> str:
        """The Python variable that holds a block or a loop. All are looked up before any step moves them."""
        if not self.has_blocks:
            raise UnsupportedError("TVM schedules only kernels that have blocks")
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


def _nameable_loops(node: Node, around: tuple[For, ...] = ()) -> Iterator[tuple[For, str, int]]:
    """Yield each loop around a block of its scope, with that block and its depth among the block's loops."""
    if isinstance(node, Block):
        yield from ((loop, node.name, depth) for depth, loop in enumerate(around))
        around = ()
    for child in children(node):
        if isinstance(child, Stmt):
            yield from _nameable_loops(child, (*around, node) if isinstance(node, For) else around)
