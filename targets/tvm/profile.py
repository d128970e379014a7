"""What TVM can express, and what each of its back ends lacks. Paths are those of TVM's repository."""

from tilefuzz.generators.profile import LOOP_TILES, Construct, Exclusion, Feature, Profile
from tilefuzz.ir.dtypes import BF16, E2M1, F16, F32, F64, I4, I32, I64, SOURCE_TYPES, U4, U32, U64, DType
from tilefuzz.ir.statements import Barrier, Kernel, WarpOp
from tilefuzz.ir.walk import find, walk

_HALVES = (F16, BF16)
_FLOATS = (*_HALVES, F32, F64)
# An access of `int4` or `uint4` is one of a whole word or byte: they serve only as operands of tensor cores.
_TYPES = tuple(dtype for dtype in SOURCE_TYPES if dtype not in (I4, U4))


def _lacking(operations: str, dtypes: tuple[DType, ...], reason: str) -> tuple[Exclusion, ...]:
    return tuple(Exclusion(operation, dtypes, reason) for operation in operations.split())


_NO_RULE = "no back end has a rule for it: src/target/intrin_rule.cc"
_NO_LLVM_RULE = "the back end llvm has no rule for it: src/target/llvm/intrin_rule_llvm.cc"
_NO_CUDA_RULE = "the back end cuda has no rule for it: src/backend/cuda/codegen/intrin_rule_cuda.cc"
# A case is drawn before its back end is, so it holds no 8-bit float that the CPU's would leave undefined.
PROFILE = Profile(
    dtypes=_TYPES,
    without=frozenset(
        {Construct.BLOCKLESS_STEPS, Construct.COPIES, Construct.FP8_OVERFLOW, Construct.FP8_SPECIALS}
    ),
    exclusions=(
        *_lacking("expm1", _FLOATS, "TIR has no such function"),
        *_lacking("multiply_high", (I32, U32, I64, U64), "TIR has no such function"),
        *_lacking("warp_all match_any warp_and warp_or", _TYPES, "TIR has no such operation"),
        *_lacking("isnan isinf isfinite power", (BF16,), "src/tirx/op/op.cc turns it down"),
        *_lacking(
            "abs", tuple(t for t in _TYPES if t.is_float and t.bits < 16), "src/tirx/op/op.cc turns it down"
        ),
        *_lacking("copysign log1p arcsin arccos arcsinh arccosh hypot", (F16,), _NO_RULE),
    ),
    tiles=LOOP_TILES,
    features=frozenset(Feature),
)
BACK_ENDS = {
    "llvm": Profile(
        exclusions=(
            *_lacking("fmod", _FLOATS, _NO_LLVM_RULE),
            *_lacking("erf sinh cosh arctan", (F16,), _NO_LLVM_RULE),
        )
    ),
    "cuda": Profile(
        exclusions=(
            *_lacking("copysign log1p arcsin arccos arcsinh arccosh arctanh hypot", _HALVES, _NO_CUDA_RULE),
            *_lacking("bitwise_count", (I32, I64), _NO_CUDA_RULE),
        )
    ),
}


def needs_cuda(kernel: Kernel) -> bool:
    """Tell whether a kernel has what the CPU has not: a barrier, a warp operation or a 4-bit float."""
    has_fp4 = any(getattr(node, "dtype", None) is E2M1 for node in walk(kernel))
    return has_fp4 or bool(find(kernel, Barrier) or find(kernel, WarpOp))


def lacked_by(backend: str, kernel: Kernel) -> Exclusion | None:
    """Give a function of the kernel that this back end lacks and the other has, if there is one."""
    return BACK_ENDS[backend].exclusion_in(kernel)
