"""Put a kernel's function and its schedule together into the script that TVM gets."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from tilefuzz.ir.build import Names
from tilefuzz.ir.case import Step
from tilefuzz.ir.statements import Block, For, Kernel
from tilefuzz.ir.walk import find, rewrite
from tilefuzz.targets.outside.errors import UnsupportedError
from tilefuzz.targets.tvm.schedule import HELPERS, Call, ScheduleWriter
from tilefuzz.targets.tvm.style import PLAIN, Style
from tilefuzz.targets.tvm.threads import is_one_thread
from tilefuzz.targets.tvm.writer import StirWriter

IMPORTS = "import tvm\nfrom tvm.script import tirx as T\n"


@dataclass(frozen=True)
class Script:
    """`function` defines `main`, `lookups` defines `sch` and names its parts, and `calls` schedule it."""

    function: str
    helpers: str
    lookups: str
    calls: tuple[Call, ...]
    # The steps that have no call, and why.
    unwritten: dict[int, str]
    # The identifier of each parameter.
    identifiers: dict[str, str]
    for_cuda: bool
    # Whether the schedule could spread the kernel over threads in a way that is not sound.
    may_unmap: bool
    # The value of each variable that stands for an extent or a stride.
    sizes: dict[str, int]

    @property
    def definitions(self) -> str:
        return "\n\n".join(filter(None, (IMPORTS, self.function, self.helpers)))

    @property
    def text(self) -> str:
        """A module whose `main` is the function to build."""
        if not self.calls:
            return self.definitions
        schedule = "".join(f"{call.code}\n" for call in self.calls)
        return f'{self.definitions}\n\n{self.lookups}{schedule}main = sch.mod["main"]\n'


def _with_unique_blocks(kernel: Kernel) -> Kernel:
    """Rename blocks that share a name, since TVM finds a block by it. The schedule names only unique ones."""
    blocks = [block.name for block in find(kernel, Block)]
    if len(set(blocks)) == len(blocks):
        return kernel
    fresh = Names(name for name in blocks if blocks.count(name) > 1)
    return rewrite(kernel, lambda n: replace(n, name=fresh.fresh(n.name)) if isinstance(n, Block) else n)


def _need_constants(steps: Collection[Step], cuda: bool) -> bool:
    """Tell whether some step needs constant extents. On CUDA any may, since a launch's sizes are fixed."""
    return any(cuda or step.op in ("vectorize", "unroll", "software_pipeline") for step in steps)


def write(kernel: Kernel, steps: dict[int, Step], *, cuda: bool, style: Style = PLAIN) -> Script:
    """Write a kernel and its `steps`, which are keyed by their position in the case's schedule."""
    kernel = _with_unique_blocks(kernel)
    if _need_constants(steps.values(), cuda):
        style = replace(style, symbolic="nothing")
    writer = StirWriter(style, cuda=cuda)
    function = writer.function(kernel)
    scheduler = ScheduleWriter(kernel, writer, cuda)
    calls, unwritten = [], {}
    for position, step in steps.items():
        try:
            calls.append(scheduler.call(position, step))
        except UnsupportedError as error:
            unwritten[position] = f"{step.op}: {error}"
    helpers = "\n\n".join(dict.fromkeys(HELPERS[call.op] for call in calls if call.op in HELPERS))
    lookups = ['sch = tvm.s_tir.Schedule(main, error_render_level="fast")']
    lookups += [f"{variable} = {lookup}" for variable, lookup in scheduler.lookups.items()]
    parameters = {parameter.name: writer.name(parameter.name) for parameter in kernel.params}
    binds = sum(call.op == "bind" for call in calls)
    if cuda:
        may_unmap = bool(calls) and (binds > 0 or not is_one_thread(kernel))
    else:
        may_unmap = bool(calls) and binds + sum(loop.kind == "parallel" for loop in find(kernel, For)) > 1
    lookup_text = "\n".join([*lookups, ""])
    return Script(
        function, helpers, lookup_text, tuple(calls), unwritten, parameters, cuda, may_unmap, writer.sizes
    )
