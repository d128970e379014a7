"""Check a kernel's types, scopes and structure. The parser, each pass and the reducer all rely on it."""

import keyword
from collections.abc import Iterable
from typing import assert_never

from tilefuzz.ir import limits
from tilefuzz.ir.case import CaseError
from tilefuzz.ir.dtypes import BF16, BOOL, F16, F32, F64, I32, I64, U32, U64, DType
from tilefuzz.ir.expressions import (
    TRUE,
    Binary,
    Bitcast,
    Buffer,
    Cast,
    Compare,
    Const,
    Expr,
    ExprBase,
    Extract,
    Load,
    Math,
    Pack,
    PaddedLoad,
    Ramp,
    Select,
    TileExpr,
    TileOp,
    Unary,
    Var,
)
from tilefuzz.ir.functions import SIGNATURES
from tilefuzz.ir.layouts import congruent, leaves, size
from tilefuzz.ir.statements import (
    ORDERED_LOOPS,
    WARP,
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
    Stmt,
    Store,
    TiledCopy,
    Transfer,
    View,
    WarpOp,
    While,
)
from tilefuzz.ir.tile_rules import check_tiles, mistyped, require_mask
from tilefuzz.ir.tilings import check_shapes
from tilefuzz.ir.walk import children
from tilefuzz.ir.warps import check_warp_op

ARITHMETIC = ("+", "-", "*", "min", "max")
LOGIC = ("and", "or", "not")
# What a GPU has atomics for. The bitwise ones and `cas` take the integers alone.
ATOMIC_TYPES = (I32, I64, U32, U64, F16, BF16, F32, F64)
FLOAT_ATOMICS = ("add", "min", "max", "exchange")


def verify(kernel: Kernel) -> None:
    """Raise `CaseError` if the kernel is ill-formed, with the statement's line where it has one."""
    checker = Checker(is_source=kernel.level == "source")
    for param in kernel.params:
        checker.declare(param)
    if sum(buffer.size for buffer in kernel.buffers) > limits.TOTAL_ELEMENTS:
        raise CaseError(f"the parameters have more than the limit of {limits.TOTAL_ELEMENTS} elements")
    checker.body(kernel.body)
    if checker.has_tiles:
        check_tiles(kernel.body)


def same_type(what: str, first: Expr, second: Expr) -> None:
    if first.dtype is not second.dtype:
        raise mistyped(f"{what} have the types {first.dtype} and {second.dtype}; cast one of them")


def check_operator(op: str, dtype: DType) -> None:
    if op in LOGIC:
        if dtype is not BOOL:
            raise mistyped(f"`{op}` needs bool, not {dtype}")
    elif not (dtype.is_integer or (dtype.is_float and op in ARITHMETIC)):
        raise mistyped(f"`{op}` needs {'numbers' if op in ARITHMETIC else 'integers'}, not {dtype}")


def common_lanes(counts: Iterable[int]) -> int:
    wide = {*counts}
    wide.discard(1)
    if len(wide) > 1:
        raise mistyped(f"vectors of {sorted(wide)} lanes are mixed")
    return wide.pop() if wide else 1


class Checker:
    def __init__(self, is_source: bool) -> None:
        self.is_source = is_source
        self.names: dict[str, Var | Buffer] = {}
        # The independent loops around the statement.
        self.independent: list[For] = []
        # The kind of the loop that a jump would end. None can leave a block or a function.
        self.jumps_in = ""
        self.has_tiles = False

    def forget(self, count: int) -> None:
        """End a scope, before which there were `count` names."""
        while len(self.names) > count:
            self.names.popitem()

    def declare(self, named: Var | Buffer) -> None:
        if named.name in self.names:
            raise CaseError(
                f"{named.name} is already defined; a name is bound once, and none may hide another"
            )
        if not named.name.isidentifier() or keyword.iskeyword(named.name):
            raise CaseError(f"{named.name!r} is not a name")
        if isinstance(named, Buffer):
            if not 1 <= len(named.shape) <= limits.BUFFER_AXES or min(named.shape) < 1:
                raise CaseError(f"{named.name} needs from 1 to {limits.BUFFER_AXES} extents, each at least 1")
            if self.is_source and named.size > limits.BUFFER_ELEMENTS:
                raise CaseError(f"{named.name} has more than the limit of {limits.BUFFER_ELEMENTS} elements")
        if named.shape if isinstance(named, Var) else named.scope == "tile":
            self.note_tile()
        self.names[named.name] = named

    def use(self, named: Var | Buffer) -> None:
        found = self.names.get(named.name)
        if found is not named and found != named:
            raise CaseError(
                f"{named.name} is not defined here" + (f" as {named}" if found is not None else "")
            )

    def stage_only(self, what: str) -> None:
        if self.is_source:
            raise CaseError(f"{what} occurs only in lowered stages, not in a source case")

    def note_tile(self) -> None:
        if not self.is_source:
            raise CaseError("tiles occur only in a source case, not in a lowered stage")
        self.has_tiles = True

    def body(self, body: Body) -> None:
        count = len(self.names)
        for stmt in body:
            try:
                self.statement(stmt)
            except CaseError as problem:
                raise CaseError(problem.message, problem.line or stmt.line) from None
        self.forget(count)

    def body_of(self, kind: str, body: Body) -> None:
        """Check the body of a loop of this kind, or with no kind that of a block or a function."""
        outer, self.jumps_in = self.jumps_in, kind
        self.body(body)
        self.jumps_in = outer

    def statement(self, stmt: Stmt) -> None:
        match stmt:
            case Store():
                self.store(stmt, stmt.value)
            case For():
                self.loop(stmt)
            case If(condition, then, otherwise):
                self.condition(condition)
                self.body(then)
                self.body(otherwise)
            case Let(var, value):
                if self.lanes(value) != var.lanes or value.dtype is not var.dtype:
                    raise mistyped(f"{var.name} and its value differ in type or lanes")
                self.declare(var)
            case Alloc(buffer):
                if buffer.scope == "param":
                    raise CaseError(f"{buffer.name} is allocated, so it is no parameter")
                self.declare(buffer)
            case Block():
                self.block(stmt)
            case Barrier():
                if not self.independent or self.independent[-1].kind != "threads":
                    raise CaseError("the nearest independent loop around barrier() must be a threads loop")
            case Copy():
                self.copy(stmt)
            case TiledCopy(thread=thread, bounds=bounds):
                self.ends(stmt)
                check_shapes(stmt)
                for value in (thread, *bounds):
                    self.integer(value, "the thread, and each bound, of tiled_copy")
            case Alias():
                self.alias(stmt)
            case Transfer():
                self.transfer(stmt)
            case ClippedStore():
                self.note_tile()
                self.store(stmt, stmt.value)
                self.mask(stmt.where)
            case Atomic():
                self.atomic(stmt)
            case While():
                self.condition(stmt.condition)
                self.body_of("while", stmt.body)
            case Break() | Continue():
                self.jump(stmt)
            case Call():
                self.body_of("", stmt.body)
            case WarpOp():
                self.warp_op(stmt)
            case _:
                assert_never(stmt)

    def jump(self, jump: Break | Continue) -> None:
        if not self.jumps_in:
            raise CaseError("break and continue need a loop, and cannot leave a block or a function")
        if isinstance(jump, Break) and self.jumps_in not in (*ORDERED_LOOPS, "while"):
            raise CaseError(f"the iterations of a {self.jumps_in} loop have no order, so none can break")

    def warp_op(self, stmt: WarpOp) -> None:
        loops = [loop for loop in self.independent if loop.kind != "grid"]
        match loops:
            case [For(kind="threads", stop=Const(count)) as loop] if loop is self.independent[-1]:
                if count % WARP:
                    raise CaseError(f"{stmt.op} needs whole warps of {WARP} threads, not {count}")
            case _:
                raise CaseError(f"{stmt.op} belongs in one threads loop, whose extent is a constant")
        if self.lanes(stmt.value) != 1:
            raise mistyped(f"{stmt.op} takes no vector")
        if stmt.lane is not None:
            self.integer(stmt.lane, "a lane")
        check_warp_op(stmt)
        self.declare(stmt.result)

    def store(self, stmt: Store | ClippedStore | Atomic, value: Expr) -> int:
        buffer, lanes = stmt.buffer, self.access(stmt.buffer, stmt.indices)
        if self.lanes(value) not in (1, lanes):
            raise mistyped(f"the value stored to {buffer.name} must have {lanes} lanes")
        if value.dtype is not buffer.dtype:
            raise mistyped(f"{buffer.name} holds {buffer.dtype}, not {value.dtype}; cast the value")
        return lanes

    def mask(self, where: Expr) -> None:
        self.lanes(where)
        require_mask(where)

    def atomic(self, stmt: Atomic) -> None:
        name, buffer = f"atomic_{stmt.op}", stmt.buffer
        if (stmt.expected is None) == (stmt.op == "cas"):
            raise CaseError("atomic_cas, and no other atomic, has an expected value")
        for value in (stmt.value,) if stmt.expected is None else (stmt.value, stmt.expected):
            if self.store(stmt, value) > 1:
                raise mistyped(f"{name} cannot have a vector as an index")
        allowed = [dtype for dtype in ATOMIC_TYPES if dtype.is_integer or stmt.op in FLOAT_ATOMICS]
        if buffer.dtype not in allowed:
            raise mistyped(f"{name} needs one of {' '.join(map(str, allowed))}, not {buffer.dtype}")
        if self.is_source and buffer.scope in ("local", "tile"):
            raise CaseError(f"{name} needs shared or global memory, but {buffer.name} is {buffer.scope}")
        self.mask(stmt.where)
        if not self.is_source and (stmt.clips or stmt.where != TRUE):
            raise CaseError(f"in a lowered stage, {name} has no `where` and no `clip`")
        if stmt.old is not None:
            if stmt.old.dtype is not buffer.dtype:
                raise mistyped(f"{stmt.old.name} must have the type {buffer.dtype}")
            self.declare(stmt.old)

    def loop(self, loop: For) -> None:
        if loop.stages is not None and (loop.kind != "range" or not 0 <= loop.stages <= limits.STAGES):
            raise CaseError(f"only a range loop has stages, and from 0 to the limit of {limits.STAGES}")
        self.counter(loop.var, loop.start, loop.stop, loop.step)
        if isinstance(loop.step, Const) and not loop.step.value:
            raise CaseError(f"the loop over {loop.var.name} has the step 0")
        if loop.kind in ("grid", "threads") and (loop.start, loop.step) != (
            loop.var.like(0),
            loop.var.like(1),
        ):
            raise CaseError(f"{loop.kind}(n) takes one argument")
        count, independent = len(self.names), self.independent
        self.declare(loop.var)
        if loop.kind not in ORDERED_LOOPS:
            self.independent = [*independent, loop]
        self.body_of(loop.kind, loop.body)
        self.independent = independent
        self.forget(count)

    def block(self, block: Block) -> None:
        self.condition(block.where)
        for axis in block.axes:
            self.counter(axis.var, axis.value)
            if not 1 <= axis.extent <= axis.var.dtype.max:
                raise CaseError(f"the extent of {axis.var.name} must be at least 1, and fit {axis.var.dtype}")
        count = len(self.names)
        for axis in block.axes:
            self.declare(axis.var)
        self.body_of("", block.init)
        self.body_of("", block.body)
        self.forget(count)

    def counter(self, var: Var, *values: Expr) -> None:
        for value in values:
            self.integer(value, f"what {var.name} counts with")
            same_type(f"{var.name} and what it counts with", var, value)
        if var.dtype not in (I32, I64):
            raise mistyped(f"{var.name} must be i32 or i64, not {var.dtype}")

    def view(self, view: View) -> None:
        self.use(view.buffer)
        self.integer(view.offset, "a view's offset")
        shape, stride = view.layout.shape, view.layout.stride
        if not congruent(shape, stride):
            raise CaseError(f"the shape {shape} and the stride {stride} differ in structure")
        if min(leaves(shape)) < 1 or size(shape) > limits.BUFFER_ELEMENTS:
            raise CaseError(f"a view must have from 1 to {limits.BUFFER_ELEMENTS} elements, unlike {shape}")
        if max(map(abs, leaves(stride))) > I32.max:
            raise CaseError(f"the stride {stride} does not fit i32")

    def ends(self, copy: Copy | TiledCopy) -> None:
        self.view(copy.src)
        self.view(copy.dst)
        if copy.src.buffer.dtype is not copy.dst.buffer.dtype:
            raise mistyped(f"copy cannot turn {copy.src.buffer.dtype} into {copy.dst.buffer.dtype}")

    def copy(self, copy: Copy) -> None:
        self.ends(copy)
        match shape := copy.src.layout.shape:
            case ((int(), rest_v), *rest) if shape == copy.dst.layout.shape:
                allowed = [(rest_v, *rest), ((1, rest_v), *rest)]
            case _:
                shapes = f"{shape} and {copy.dst.layout.shape}"
                raise CaseError(
                    f"src and dst need one shape of the form ((V, REST_V), REST...), not {shapes}"
                )
        if copy.pred is not None:
            self.view(copy.pred)
            if copy.pred.buffer.dtype is not BOOL:
                raise mistyped(f"pred must view a bool buffer, not {copy.pred.buffer.dtype}")
            if copy.pred.layout.shape not in allowed:
                raise CaseError(
                    f"pred needs the shape {allowed[0]} or {allowed[1]}, not {copy.pred.layout.shape}"
                )

    def alias(self, alias: Alias) -> None:
        self.stage_only("alias")
        self.use(alias.base)
        view, base = alias.buffer, alias.base
        if view.scope != base.scope or alias.offset < 0:
            raise CaseError(
                f"the alias {view.name} needs the scope of {base.name}, and an offset of 0 or more"
            )
        if (
            view.dtype is not base.dtype
            and BOOL in (view.dtype, base.dtype)
            and view.dtype.bytes != base.dtype.bytes
        ):
            raise mistyped("only a one-byte type can alias bool")
        self.declare(view)

    def transfer(self, transfer: Transfer) -> None:
        self.stage_only("transfer")
        src, dst = transfer.src, transfer.dst
        self.use(src.buffer)
        self.use(dst.buffer)
        if src.buffer.dtype is not dst.buffer.dtype:
            raise mistyped(f"transfer cannot turn {src.buffer.dtype} into {dst.buffer.dtype}")
        if not len(transfer.shape) == len(transfer.masks) == len(src.strides) == len(dst.strides):
            raise CaseError("transfer needs an extent, a mask and two strides for each axis")
        bounds = [bound for mask in transfer.masks if mask for bound in (mask.low, mask.high)]
        for value in (src.offset, dst.offset, *src.strides, *dst.strides, *transfer.shape, *bounds):
            self.integer(value, "each operand of transfer")

    def condition(self, condition: Expr) -> None:
        if self.lanes(condition) != 1 or condition.dtype is not BOOL:
            raise mistyped(f"a condition must be one bool, not {condition.dtype}; compare it with something")

    def integer(self, value: Expr, what: str) -> None:
        if self.lanes(value) != 1 or not value.dtype.is_integer:
            raise mistyped(f"{what} must be one integer, not {value.dtype}")

    def access(self, buffer: Buffer, indices: tuple[Expr, ...]) -> int:
        self.use(buffer)
        if len(indices) != len(buffer.shape):
            raise mistyped(f"{buffer.name} needs {len(buffer.shape)} indices, not {len(indices)}")
        lanes = common_lanes(map(self.lanes, indices))
        for index in indices:
            if not index.dtype.is_integer:
                raise mistyped(f"an index of {buffer.name} must be an integer, not {index.dtype}")
        return lanes

    def lanes(self, expr: Expr) -> int:
        """Check an expression, and count its lanes."""
        # Each pass is verified, and a pattern that binds fields is slower than one that does not.
        match expr:
            case Var():
                self.use(expr)
                return expr.lanes
            case Const():
                value, dtype = expr.value, expr.dtype
                if isinstance(value, float) != dtype.is_float or not (
                    dtype.is_float or dtype.min <= value <= dtype.max
                ):
                    raise mistyped(f"{dtype} cannot hold the constant {value}")
                return 1
            case Binary() | Compare():
                op, left, right = expr.op, expr.left, expr.right
                lanes, others, dtype = self.lanes(left), self.lanes(right), right.dtype
                if left.dtype is not dtype:
                    same_type(f"the operands of `{op}`", left, right)
                if isinstance(expr, Binary):
                    check_operator(op, dtype)
                return lanes if lanes == others else common_lanes((lanes, others))
            case Load():
                return self.access(expr.buffer, expr.indices)
            case Cast():
                return self.lanes(expr.value)
            case Unary():
                check_operator(expr.op, expr.dtype)
                return self.lanes(expr.value)
            case Select(condition, then, otherwise):
                lanes = common_lanes(map(self.lanes, (condition, then, otherwise)))
                if condition.dtype is not BOOL:
                    raise mistyped(f"a condition must be bool, not {condition.dtype}")
                same_type("the two arms", then, otherwise)
                return lanes
            case Math():
                return self.math(expr)
            case Bitcast(dtype, value):
                if dtype.bits != value.dtype.bits or (self.is_source and BOOL in (dtype, value.dtype)):
                    raise mistyped(f"bitcast cannot turn {value.dtype} into {dtype}")
                return self.lanes(value)
            case Ramp() | Pack() | Extract():
                self.stage_only(type(expr).__name__.lower())
                return self.stage_lanes(expr)
            case TileOp():
                return self.tile_operation(expr)
        assert_never(expr)

    def math(self, expr: Math) -> int:
        signature, name = SIGNATURES[expr.function], {"divide": "/", "invert": "~"}.get(expr.function)
        if len(expr.operands) != signature.operands:
            raise mistyped(f"{expr.function} takes {signature.operands} operands")
        first, shown = expr.operands[0], f"`{name or expr.function}`"
        same_type(f"the operands of {shown}", first, expr.operands[-1])
        if not signature.takes(first.dtype):
            raise mistyped(f"{shown} needs {signature.wanted}, not {first.dtype}")
        return common_lanes(map(self.lanes, expr.operands))

    def tile_operation(self, expr: TileExpr) -> int:
        """Check the operands. The operation itself is left to `check_tiles`."""
        self.note_tile()
        if isinstance(expr, PaddedLoad):
            self.access(expr.buffer, expr.indices)
        for operand in (expr.pad, expr.where) if isinstance(expr, PaddedLoad) else children(expr):
            assert isinstance(operand, ExprBase)
            self.lanes(operand)
        return 1

    def stage_lanes(self, expr: Ramp | Pack | Extract) -> int:
        match expr:
            case Ramp(base, stride, lanes) if lanes >= 1:
                self.integer(base, "a ramp's base")
                self.integer(stride, "a ramp's stride")
                same_type("a ramp's base and stride", base, stride)
                return lanes
            case Pack(values) if values and all(self.lanes(value) == 1 for value in values):
                for value in values:
                    same_type("the lanes of pack", values[0], value)
                return len(values)
            case Extract(vector, lane) if 0 <= lane < self.lanes(vector):
                return 1
        raise mistyped(f"this {type(expr).__name__.lower()} has the wrong lanes")
