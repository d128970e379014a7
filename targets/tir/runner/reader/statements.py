"""Read TIR's statements."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import reduce
from typing import Any

from . import memory
from .copies import read_copy
from .expressions import Meaning
from .intrinsics import Intrinsics
from .lines import (
    BARRIER,
    Effect,
    If,
    Let,
    Line,
    Loop,
    Names,
    Simple,
    Storage,
    Value,
    compose,
    convert,
    effects_of,
    literal,
)
from .memory import Pointer
from .nodes import (
    Node,
    UnreadableError,
    constant,
    identity,
    is_pointer,
    kind,
    operator,
    type_of,
    variable_of,
)
from .patterns import (
    before_success,
    binds_thread,
    callee_of,
    checks_assumption,
    checks_workspace,
    is_hint,
    step_of,
    thread_tag,
    waits_for_block,
)
from .threads import Launch

Lines = Sequence[Line]

# Values of TIR's ForKind and IterVarType.
_PARALLEL = 1
_REDUCTION = 2
# Until its layout is applied, a fragment is one tile that all threads hold between them.
_SCOPES = {
    "global": "global",
    "local": "local",
    "local.var": "local",
    "shared": "shared",
    "shared.dyn": "shared",
    "local.fragment": "shared",
}
_JUMPS = {"break_loop": "break", "tl.loop_break": "break", "continue_loop": "continue"}
_INITIAL = "tl.local_var_init"
# For an axis whose extent is computed. No buffer of a case is as long.
_DYNAMIC_EXTENT = 2**24


class Statements(Intrinsics):
    """Reads one program. `kernels` holds the functions that it may launch or call."""

    def __init__(
        self,
        names: Names,
        symbols: Mapping[str, int],
        kernels: Mapping[str, Node],
        *,
        synchronized: bool,
        for_cuda: bool,
    ) -> None:
        super().__init__(names, symbols, for_cuda)
        self.launched: set[str] = set()
        self._kernels = kernels
        self._synchronized = synchronized
        self._divergent = False
        # Inside TileLang's kernel, a parallel loop is shared out among the threads.
        self._tile_level = False
        self._collective = False
        self._in_loop = False

    def bind_parameters(self, function: Node, arguments: Sequence[Meaning]) -> None:
        buffers = getattr(function, "buffer_map", {})
        if len(function.params) > len(arguments):
            raise UnreadableError("a function has more parameters than it is given")
        for parameter, argument in zip(function.params, arguments, strict=False):
            self.bind(variable_of(buffers[parameter]) if parameter in buffers else parameter, argument)

    def lines(self, node: Node | None) -> Lines:
        if self.hoisted:
            raise UnreadableError("a warp function decides a branch, a bound or a size")
        lines = [] if node is None else self._lines(node)
        if self.hoisted and kind(node) not in ("BufferStore", "Bind"):
            raise UnreadableError("a warp function is the argument of a call")
        hoisted, self.hoisted = self.hoisted, []
        return [*hoisted, *lines]

    def _lines(self, node: Node) -> Lines:
        match kind(node):
            case "SeqStmt" if binds_thread(node.seq[0]):
                return self._tile_launch(
                    list(node.seq), list(node.seq[-1].block.annotations["tl.launch_threads"])
                )
            case "SeqStmt":
                return [line for statement in node.seq for line in self.lines(statement)]
            case "BufferStore" if getattr(node, "predicate", None) is None:
                return [self.store(node.buffer, self.indices(node.buffer, node), self.value(node.value))]
            case "Bind":
                return self._let(node.var, node.value)
            case "AllocBuffer" if _INITIAL not in node.annotations:
                return self._allocate(node.buffer)
            case "DeclBuffer":
                return self._point(node.buffer, node.data) if hasattr(node, "data") else []
            case "IfThenElse":
                return [] if checks_workspace(node) else self._branch(node)
            case "For":
                return self._loop(node)
            case "AssertStmt" if checks_assumption(node) or self._has_equal_sizes(node.condition):
                return []
            case "While":
                return self._while(node)
            case "SBlockRealize" if not node.block.match_buffers and _INITIAL not in node.block.annotations:
                return self._block(node)
            case "AttrStmt" if node.attr_key == "thread_extent":
                return self._threads(
                    node.node.var, node.node.thread_tag, node.value, lambda: self.lines(node.body)
                )
            case "AttrStmt" if is_hint(node):
                return self.lines(node.body)
            case "Evaluate":
                return self._evaluate(node.value)
        raise UnreadableError(f"it uses {getattr(node, 'attr_key', kind(node))}")

    def _has_equal_sizes(self, test: Node) -> bool:
        return kind(test) == "EQ" and self.size(test.a) == self.size(test.b)

    @contextmanager
    def _within(self, **state: Any) -> Iterator[None]:
        before = {name: getattr(self, name) for name in state}
        vars(self).update(state)
        yield
        vars(self).update(before)

    def _let(self, variable: Node, node: Node) -> Lines:
        if is_pointer(variable):
            return self._point(variable, node)
        callee = callee_of(node)
        if callee and callee[0] in self._kernels and before_success(self._kernels[callee[0]].body):
            self.bind(variable, literal(0, type_of(variable)[0]))
            return self._call_kernel(*callee)
        value = convert(self.value(node), type_of(variable)[0])
        name = self.names.fresh(variable.name)
        varies = Effect.VARIES if self._divergent else value.effects & Effect.VARIES
        self.bind(variable, replace(value, text=name, effects=varies))
        return [Let(name, value)]

    def _point(self, variable: Node, node: Node) -> Lines:
        while operator(node) == "reinterpret":
            node = node.args[0]
        if operator(node) != "TVMBackendAllocWorkspace":
            self.bind(variable, self.pointer(node))
            return []
        storage = Storage(self.names.fresh(variable.name), "u8", (self.size(node.args[2]),), "global")
        self.bind(variable, Pointer(storage))
        return [storage]

    def _allocate(self, buffer: Node) -> Lines:
        scope = str(buffer.scope())
        if scope not in _SCOPES:
            raise UnreadableError(f"{buffer.name} has the scope {scope}")
        name, dtype = self.names.fresh(buffer.name), type_of(buffer)[0]
        if all(kind(extent) == "IntImm" and extent.value > 0 for extent in buffer.shape):
            storage = Storage(name, dtype, memory.allocated_shape(buffer, self.size), _SCOPES[scope])
        else:
            extents = list(map(self.value, buffer.shape))
            if Effect.MAY_FAULT in effects_of(extents):
                raise UnreadableError(f"the size of {buffer.name} may change while it is in use")
            storage = Storage(name, dtype, (_DYNAMIC_EXTENT,) * len(extents), _SCOPES[scope])
            storage.dynamic_shape = identity(buffer), extents
        self.bind(variable_of(buffer), Pointer(storage))
        if storage.scope == "shared":
            storage.on_read, storage.on_write = Effect.READS_SHARED, Effect.WRITES_SHARED
            if self._launch:
                self._launch.shared.append(storage)
                return []
        elif self._launch:
            storage.on_read = Effect.VARIES
        elif storage.scope == "local":
            storage.on_write = Effect.WRITES_OUTER_LOCAL
        if scope == "local.var":
            # Every code generator starts a variable at zero.
            return [storage, self.store(buffer, [literal(0)], convert(literal(0), dtype))]
        return [storage]

    def _guard(self, condition: Value) -> Any:
        return self._within(_divergent=self._divergent or Effect.VARIES in condition.effects)

    def _branch(self, node: Node) -> Lines:
        condition = convert(self.value(node.condition), "bool")
        with self._guard(condition):
            return [If(condition, self.lines(node.then_case), self.lines(node.else_case))]

    def _block(self, realize: Node) -> Lines:
        block, predicate = realize.block, self.value(realize.predicate)
        if self._launch and block.iter_vars:
            self._launch.scheduled = True
        with (
            self._guard(predicate),
            self._within(_tile_level=self._tile_level or block.name_hint == "tilelang_root"),
        ):
            lines: list[Line] = []
            for axis, value in zip(block.iter_vars, realize.iter_values, strict=True):
                lines += self._let(axis.var, value)
            for buffer in block.alloc_buffers:
                lines += self._allocate(buffer)
            if block.init is not None:
                lines.append(If(self._starts_reduction(block), self.lines(block.init)))
            lines += self.lines(block.body)
        return lines if predicate.text == "True" else [If(predicate, lines)]

    def _starts_reduction(self, block: Node) -> Value:
        starts = [
            compose("({} == {})", "bool", self.value(axis.var), self.value(axis.dom.min))
            for axis in block.iter_vars
            if axis.iter_type == _REDUCTION
        ]
        return reduce(lambda a, b: compose("({} and {})", "bool", a, b), starts or [literal(1, "bool")])

    def _threads(self, variable: Node, tag: str, extent: Node, read: Callable[[], Lines]) -> Lines:
        """Read code that is bound to an axis of a launch.

        Every thread runs the whole launch, so an axis that is bound further in belongs to all of it.
        """
        outermost, launch = self._launch is None, self._launch or Launch(self.names)
        self.bind(variable, convert(launch.axis(str(tag), self.size(extent)), type_of(variable)[0]))
        with self._within(_launch=launch, _in_loop=False):
            body = read()
        return launch.around(body, synchronized=self._synchronized) if outermost else body

    def _tile_launch(self, statements: list[Node], extents: list[Node]) -> Lines:
        """Read the body of a `T.Kernel`.

        `T.Kernel` binds its threads' indices first, and notes their extents on the block that follows.
        """
        first, *rest = statements
        if not binds_thread(first):
            return [line for statement in statements for line in self.lines(statement)]
        axis = constant(first.value.args[0])
        return self._threads(
            first.var, f"threadIdx.{'xyz'[axis]}", extents[axis], lambda: self._tile_launch(rest, extents)
        )

    def _thread_loop(self, loop: Node) -> Lines:
        """Read directly nested thread loops as the axes of one launch."""
        tag = str(loop.thread_binding.thread_tag)

        def read() -> Lines:
            inner = thread_tag(loop.body)
            is_axis = inner.startswith("threadIdx.") and self._launch and inner not in self._launch.axes
            return self._thread_loop(loop.body) if is_axis else self.lines(loop.body)

        if constant(loop.min) != 0 or constant(step_of(loop)) != 1:
            raise UnreadableError(f"the loop over {tag} does not count up from 0")
        return self._threads(loop.loop_var, tag, loop.extent, read)

    def _loop(self, loop: Node) -> Lines:
        tag, parallel = thread_tag(loop), loop.kind == _PARALLEL
        if tag.startswith("threadIdx.") and not self._launch:
            return self._thread_loop(loop)
        name, dtype = self.names.fresh(loop.loop_var.name), type_of(loop.loop_var)[0]
        start, extent = convert(self.value(loop.min), dtype), convert(self.value(loop.extent), dtype)
        stop = extent if start == literal(0, dtype) else compose("{} + {}", dtype, start, extent)
        own = effects_of([start, extent])
        if tag and self._launch:
            # Threads do not go round a loop together if it stands for other threads.
            own |= Effect.VARIES
        if parallel and self._tile_level and not self._collective:
            own |= Effect.COLLECTIVE
        self.bind(loop.loop_var, Value(name, dtype, effects=own & Effect.VARIES))
        with self._within(_collective=self._collective or parallel, _in_loop=not tag):
            body = self.lines(loop.body)
        if tag.startswith(("blockIdx.", "threadIdx.")) and stop is extent and constant(step_of(loop)) == 1:
            if self._launch and Effect.WAITS in effects_of(body):
                raise UnreadableError(f"a barrier lies in a second loop over {tag}")
            return [Loop(name, f"{'grid' if tag.startswith('block') else 'threads'}({stop.text})", body, own)]
        # A vectorised loop that is still a loop runs in order; only real threads can race.
        word = "parallel" if parallel and not self._launch else "range"
        step = literal(constant(step_of(loop)), dtype)
        return [Loop(name, f"{word}({start.text}, {stop.text}, {step.text})", body, own)]

    def _while(self, loop: Node) -> Lines:
        condition = convert(self.value(loop.condition), "bool")
        with self._guard(condition), self._within(_in_loop=True):
            return [Loop("", condition.text, self.lines(loop.body), condition.effects)]

    def _evaluate(self, call: Node) -> Lines:
        name = operator(call)
        if kind(call) == "IntImm" or is_hint(call):
            return []
        if name in _JUMPS and self._in_loop:
            return [Simple(_JUMPS[name], Effect.JUMPS)]
        if name == "thread_return" and self._launch and not self._in_loop:
            # The nearest loop will be the one over the threads.
            return [Simple("continue", Effect.JUMPS)]
        if self._launch and waits_for_block(call, None if self._divergent else self._launch.threads):
            return [BARRIER]
        if write := self.write_through_address(call):
            return [write]
        if name == "tl.tileop.copy":
            return read_copy(self, *call.args)
        if callee := callee_of(call):
            return self._call_kernel(*callee)
        raise UnreadableError(f"it uses {name or kind(call)}")

    def _call_kernel(self, name: str, arguments: list[Node]) -> Lines:
        """Inline a function at its call. A kernel states its own extents, which end the arguments."""
        if name not in self._kernels:
            raise UnreadableError(f"it calls {name}")
        kernel, lines = self._kernels[name], []
        meanings = [self.meaning(argument) for argument in arguments[: len(kernel.params)]]
        for position, meaning in enumerate(meanings):
            if isinstance(meaning, Value) and Effect.MAY_FAULT in meaning.effects:
                lines.append(Let(self.names.fresh("argument"), meaning))
                meanings[position] = Value(
                    lines[-1].name, meaning.dtype, effects=meaning.effects & Effect.VARIES
                )
        self.launched.add(name)
        self.bind_parameters(kernel, meanings)
        with self._within(_in_loop=False):
            parts = before_success(kernel.body)
            return [*lines, *(line for part in parts or [kernel.body] for line in self.lines(part))]
