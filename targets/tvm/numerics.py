"""Turn away the cases whose numbers TVM promises nothing about."""

import numpy as np

from tilefuzz.devices.architectures import compute_capability
from tilefuzz.ir.case import Case
from tilefuzz.ir.dtypes import BF16, F32
from tilefuzz.ir.expressions import Buffer, Cast, Const, Var
from tilefuzz.ir.walk import buffers_written, expressions, find, names, walk
from tilefuzz.oracles.expected import expect
from tilefuzz.targets.outside.errors import UnsupportedError

# From here on TVM leaves 8-bit floats to CUDA's own types: `have_fp8` in tvm/support/nvcc.py.
_NATIVE_FP8 = 89


def require_defined_numerics(case: Case, arch: str | None) -> None:
    """Raise `UnsupportedError` unless TVM owes the right answer on `arch`, which is None for the CPU."""
    if arch is None or compute_capability(arch) < _NATIVE_FP8:
        _require_ordinary_fp8(case)
    if arch is not None:
        _require_no_flushing(case)


def _require_no_flushing(case: Case) -> None:
    """Reject a case that needs subnormals.

    TVM compiles with --use_fast_math, so -ftz=true: `_compile_cuda_nvrtc` in tvm/support/nvcc.py.
    """
    may_flush = any(expr.dtype in (F32, BF16) for expr in expressions(case.kernel))
    if may_flush and any(run.needs_subnormals for run in expect(case)):
        raise UnsupportedError("it needs a subnormal f32, which TVM's --use_fast_math may flush to zero")


def _require_ordinary_fp8(case: Case) -> None:
    """Reject a cast of an 8-bit float that overflows, or that meets NaN or an infinity.

    TVM's own conversions leave these to its user: https://github.com/apache/tvm/pull/14863.
    """
    casts = [cast for cast in find(case.kernel, Cast) if cast.dtype.is_fp8 or cast.value.dtype.is_fp8]
    runs = expect(case) if casts else []
    if any(run.saturated for run in runs):
        raise UnsupportedError("a cast to an 8-bit float overflows, and TVM does not promise to saturate")
    # A cast of a parameter or a constant sees only that. Anything else may have come from any of them.
    operands = tuple(cast.value for cast in casts)
    given = {parameter.name for parameter in case.kernel.params}
    stored = {buffer.name for buffer in buffers_written(case.kernel)}
    floats = {node.name for node in walk(operands) if isinstance(node, Var | Buffer) and node.dtype.is_float}
    sources = operands if floats <= given - stored else case.kernel
    values = [np.array(const.value) for const in find(sources, Const)]
    for run in runs:
        for name in given & names(sources):
            value = np.asarray(run.arguments[name])
            values.append(value[run.read[name]] if name in run.read else value)
    if not all(np.isfinite(np.asarray(value, np.float64)).all() for value in values):
        raise UnsupportedError("NaN or an infinity meets an 8-bit float, and TVM does not promise to keep it")
