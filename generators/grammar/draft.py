"""A case while it is being drawn: its features, names, parameters and inputs."""

import math
import random
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from tilefuzz.generators import config, value_config
from tilefuzz.generators.choices import Choices
from tilefuzz.generators.config import Feature
from tilefuzz.generators.grammar.data import sentinels, spread, whole_numbers
from tilefuzz.generators.grammar.dtypes import case_profile
from tilefuzz.generators.grammar.terms import Bounds, Term, has_arithmetic
from tilefuzz.generators.profile import NEEDS, Profile
from tilefuzz.ir import features, walk
from tilefuzz.ir.build import Names
from tilefuzz.ir.case import Case, Cycle, Step
from tilefuzz.ir.dtypes import BOOL, I32, I64, DType, Number
from tilefuzz.ir.expressions import Buffer, Scope, Var, const
from tilefuzz.ir.statements import Body, Kernel

Word = TypeVar("Word", bound=str)
Values = tuple[Number, ...]

_ALPHABETS = {
    "param": "ABCDEFGHJKLMN",
    "global": "UVW",
    "shared": ("S", "S1", "S2"),
    "local": ("R", "R1", "R2", "R3"),
    "loop": "ijklpqruo",
    "binding": "xyzw",
    "block": "abcefgh",
}


@dataclass(eq=False)
class Tensor:
    """A buffer, and what is known of its contents at the point that has been drawn so far."""

    buffer: Buffer
    box: tuple[Bounds, ...]  # the indices in use on each axis
    low: int = 0
    high: int = 0
    # Once code that will run again has read the tensor, later stores must stay within what it assumed.
    room: Bounds | None = None
    awaited: bool = False  # it holds a result that nothing has read yet
    loads: int = 0
    stores: int = 0


class Draft:
    def __init__(self, choices: Choices, profile: Profile, favoured: Collection[Feature] = ()) -> None:
        self.choices = choices
        # The profile of this case may lack some types and loops that the target has.
        self.target_profile = profile
        self.profile = profile = case_profile(profile, choices)
        self.favoured = favoured
        self._features: dict[Feature, bool] = {}
        self._names = Names()
        self._letters: dict[str, int] = {}
        self._buffers: dict[Tensor, Sequence[Values] | None] = {}
        self._scalars: dict[Var, Values] = {}
        self._reusable: dict[Hashable, Term] = {}
        self._lacking = {word for word, construct in NEEDS.items() if not profile.allows(construct)}
        self.stores = 0
        self.runs = choices.pick(config.RUNS)
        self.main_type = self.any_type()
        self.index_type = I64 if I64 in profile.dtypes and self.on(config.WIDE_INDICES) else I32
        self.base = choices.pick(config.BASES)

    def on(self, feature: Feature) -> bool:
        """Whether this case has the feature at all."""
        if feature not in self._features:
            share = max(feature.cases, config.FAVOURED) if feature in self.favoured else feature.cases
            self._features[feature] = self.choices.boolean(share)
        return self._features[feature]

    def turn_on(self, feature: Feature) -> None:
        self._features[feature] = True

    def maybe(self, feature: Feature) -> bool:
        """Whether to use the feature here."""
        return self.on(feature) and self.choices.boolean(feature.places)

    def wants(self, feature: Feature, needed: features.Feature) -> bool:
        """Decide whether to use a feature here, for which the profile must have a part of the language."""
        return self.profile.has(needed) and self.maybe(feature)

    def allows(self, word: str) -> bool:
        """Whether the profile has this loop kind or buffer scope."""
        return word not in self._lacking

    def expect_several_nests(self) -> None:
        """Rule out `grid` loops in most cases, as few compilers make CUDA blocks wait for each other."""
        if not self.on(config.GRIDS_IN_CHAINS):
            self._lacking.add("grid")

    def allowed(self, weights: Mapping[Word, int], without: Collection[str] = ()) -> Word:
        """Draw a loop kind or a buffer scope that the profile has."""
        return self.choices.weighted(
            {word: weight for word, weight in weights.items() if word not in without and self.allows(word)}
        )

    @property
    def is_full(self) -> bool:
        return self.stores >= config.MAX_STORES

    def any_type(self, among: Iterable[DType] = ()) -> DType:
        return self.choices.weighted(
            {each: config.DTYPE_WEIGHTS[each] for each in among or self.profile.dtypes}
        )

    def data_type(self) -> DType:
        return self.any_type() if self.maybe(config.MIXED_TYPES) else self.main_type

    def arithmetic_type(self, preferred: DType) -> DType:
        if has_arithmetic(preferred):
            return preferred
        return self.any_type([each for each in self.profile.dtypes if has_arithmetic(each)] or [I32])

    def name(self, hint: str) -> str:
        return self._names.fresh(hint)

    def letter(self, role: str) -> str:
        """The next name for a buffer of some scope, a loop variable or a binding."""
        position = self._letters[role] = self._letters.get(role, -1) + 1
        return self.name(_ALPHABETS[role][position % len(_ALPHABETS[role])])

    def counter(self, extent: int, hint: str = "") -> Term:
        """A variable that runs from 0 up to `extent`."""
        return Term(Var(self.name(hint) if hint else self.letter("loop"), self.index_type), 0, extent - 1)

    def extents(self, rank: int) -> tuple[int, ...]:
        if rank in (1, 2) and self.maybe(config.LARGE):
            size = self.choices.pick(config.LARGE_EXTENTS)
            rows = self.choices.pick(config.LARGE_ROWS)
            return (size,) if rank == 1 else (rows, size // rows)
        return tuple(self.choices.pick(config.EXTENTS[rank]) for _ in range(rank))

    def margin(self, feature: Feature) -> int:
        return self.choices.pick(config.MARGINS) if self.maybe(feature) else 0

    def scalar(self, hint: str, values: Sequence[int], dtype: DType | None = None) -> Term:
        """A run-time scalar with one value for each run."""
        var = Var(self.name(hint), dtype or self.index_type)
        self._scalars[var] = tuple(const(value, var.dtype).value for value in values)
        return Term(var, min(values), max(values))

    def scalar_between(self, hint: str, low: int, high: int, dtype: DType | None = None) -> Term:
        """A run-time scalar, which may be one that was drawn for the same purpose before."""
        purpose = hint, low, high, dtype
        if purpose not in self._reusable or not self.maybe(config.REUSED_SCALARS):
            values = [self.choices.integer(low, high) for _ in range(self.runs)]
            self._reusable[purpose] = self.scalar(hint, values, dtype)
        return self._reusable[purpose]

    def tensor(self, dtype: DType, shape: Sequence[int], scope: Scope = "param", hint: str = "") -> Tensor:
        """A buffer with nothing to read yet. As a parameter, it starts with sentinels."""
        is_padded = dtype.is_packed and scope == "param" and self.on(value_config.WHOLE_BYTE_ROWS)
        padded = (*shape[:-1], shape[-1] + shape[-1] % 2 * is_padded)
        buffer = Buffer(self.name(hint) if hint else self.letter(scope), dtype, padded, scope)
        tensor = Tensor(buffer, tuple((0, extent - 1) for extent in shape))
        if scope == "param":
            self._buffers[tensor] = None
        return tensor

    def input(
        self, dtype: DType, shape: Sequence[int], bounds: Bounds | None = None, hint: str = ""
    ) -> Tensor:
        """A parameter that starts with whole numbers: by default small ones that the main type holds."""
        tensor = self.tensor(dtype, shape, hint=hint)
        tensor.low, tensor.high = bounds or self._input_bounds(dtype)
        self.fill(tensor, whole_numbers(dtype, tensor.low, tensor.high))
        return tensor

    def _input_bounds(self, dtype: DType) -> Bounds:
        low, high = config.INPUT_RANGES[dtype]
        main_low, main_high = config.INPUT_RANGES[dtype if self.main_type is BOOL else self.main_type]
        return max(low, main_low), min(high, main_high)

    def fill(self, tensor: Tensor, pool: Sequence[Number]) -> None:
        """Start a parameter with values of the pool, differently in each run."""
        self._buffers[tensor] = self._spread(tensor, pool)

    def cycle(self, tensor: Tensor, pattern: Sequence[Number]) -> None:
        """Start a parameter with a pattern that repeats, alike in each run."""
        self._buffers[tensor] = [Cycle(pattern, tensor.buffer.size)] * self.runs

    def data_source(self, tensor: Tensor) -> random.Random:
        # The name is part of the seed, so that buffers differ even under the simplest choices.
        return random.Random(f"{tensor.buffer.name}{self.choices.below(config.DATA_SEEDS)}")

    def _spread(self, tensor: Tensor, pool: Sequence[Number]) -> list[Values]:
        source = self.data_source(tensor)
        return [spread(pool, math.prod(tensor.buffer.shape), source) for _ in range(self.runs)]

    def kernel(self, body: Body) -> Kernel:
        """The kernel with the parameters that the body uses."""
        used = walk.names(body)
        params: list[Buffer | Var] = [*(tensor.buffer for tensor in self._buffers), *self._scalars]
        return Kernel(tuple(param for param in params if param.name in used), body)

    def case(self, kernel: Kernel, schedule: tuple[Step, ...]) -> Case:
        columns: dict[str, Sequence[Number | Values]] = {}
        for tensor, values in self._buffers.items():
            if tensor.buffer in kernel.buffers:
                columns[tensor.buffer.name] = values or self._spread(
                    tensor, sentinels(tensor.buffer.dtype, tensor.low, tensor.high)
                )
        columns.update((var.name, self._scalars[var]) for var in kernel.scalars)
        runs = ({name: column[run] for name, column in columns.items()} for run in range(self.runs))
        return Case(kernel, schedule, tuple(runs))
