"""The ways to write one case in TileLang."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from tilefuzz.ir.case import OptionValue
from tilefuzz.targets.tilelang.choices import PLAIN


@dataclass(frozen=True)
class Style:
    """Choices that a TileLang programmer has, none of which changes the answer. The defaults are plain."""

    threads: int = 32
    copies: bool = False
    fragments: bool = False
    staged: bool = False
    int32_loops: bool = False
    simple_vectors: bool = False
    no_restrict: bool = False
    bind_bounds: bool = False
    zero_minus: bool = False
    disable_tma: bool = False
    scope: str = "plain"
    operands: str = "shared"
    policy: str = "Square"
    reducer: str = "none"
    loops: bool = False
    tma_atomics: bool = False
    specialize: str = "on"
    even_fragments: bool = False
    # `choices.py` lists the values of these.
    operators: str = PLAIN
    types: str = PLAIN
    math: str = PLAIN
    statements: str = PLAIN
    variables: str = PLAIN
    calls: str = PLAIN
    front_end: str = PLAIN
    shapes: str = PLAIN
    tensors: str = PLAIN
    temporaries: str = PLAIN
    launch: str = PLAIN
    thread: str = PLAIN
    sync: str = PLAIN
    warps: str = PLAIN
    accesses: str = PLAIN
    vectors: str = PLAIN
    hints: str = PLAIN
    parallel: str = PLAIN
    serial: str = PLAIN
    unroll: str = PLAIN
    pipeline: str = PLAIN
    pads: str = PLAIN
    memory_order: str = PLAIN
    layout: str = PLAIN
    carrier: str = PLAIN
    copy: str = PLAIN
    gemm: str = PLAIN
    reduce: str = PLAIN
    transpose: str = PLAIN
    casts: str = PLAIN
    # The most lanes in a vector that `vectors` writes.
    lanes: int = 4
    # The options that are written `KEY.NAME`.
    named: Mapping[str, OptionValue] = field(default_factory=dict)
    # What the compiler at hand has, on the architecture at hand.
    back_end: Literal["cuda", "hip", "cpu"] = "cuda"
    # The compute capability, which is 0 on any other back end than CUDA.
    capability: int = 90
    release: tuple[int, ...] = (0, 1, 16)
    # The names that `tilelang.language` has, or None for all that the writer knows.
    language: frozenset[str] | None = None
    # The switches that the case sets, some of which forbid an instruction.
    switches: Mapping[str, object] = field(default_factory=dict)
    has_tma: bool = True
    has_epochs: bool = True
    has_scheduler: bool = True
    # Blame alone sets these: operations such as `T.copy` to do without, and barriers for shared memory too.
    without: frozenset[str] = frozenset()
    barriers: bool = False

    def of(self, name: str) -> "Style":
        """Give the style of one buffer or variable, and of the statements that write it."""
        pairs = ((written.partition("."), value) for written, value in self.named.items())
        own: dict[str, Any] = {key: value for (key, _, owner), value in pairs if owner == name}
        return replace(self, **own) if own else self

    def with_plain(self, *keys: str) -> "Style":
        """Take back some spellings, for every name too."""
        named = {
            written: value for written, value in self.named.items() if written.partition(".")[0] not in keys
        }
        plain: dict[str, Any] = dict.fromkeys(keys, PLAIN)
        return replace(self, named=named, **plain)

    def uses(self, operation: str) -> bool:
        """Tell whether to write an operation of TileLang, and not the `T.Parallel` loop that does as much."""
        is_optional = operation in ("T.copy", "T.fill", "T.reshape", "T.transpose", "T.atomic")
        if self.back_end == "cpu" and operation in ("T.scan", "T.alloc_reducer", "T.tvm_thread_allreduce"):
            return False
        by_hand = self.loops or (self.vectors != PLAIN and operation in ("T.copy", "T.fill", "T.atomic"))
        return operation not in self.without and not (by_hand and is_optional)

    @property
    def has_epoch_reducer(self) -> bool:
        """Whether a reducer is written with `T.reducer_init` and `T.reducer_update`, or in the older way."""
        return self.reducer == "epoch" and self.has_epochs

    @property
    def pass_configs(self) -> dict[str, bool | str]:
        if self.specialize == "scheduled" and self.has_scheduler:
            return {"tl.enable_auto_warp_specialization": "role_based"}
        return {"tl.disable_warp_specialized": True} if self.specialize == "off" else {}
