"""The families of kernels by name, and how to draw a case from one."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import partial

from tilefuzz.generators import config, tile_config
from tilefuzz.generators.choices import Choices, RandomChoices
from tilefuzz.generators.config import Feature
from tilefuzz.generators.families import (
    atomics,
    control_flow,
    copy_layouts,
    fused,
    guarded_casts,
    index_arithmetic,
    matmul,
    mixed,
    nested_predicates,
    pipelines,
    reductions,
    tile_reductions,
    tile_shapes,
    wraparound,
)
from tilefuzz.generators.grammar.context import Context
from tilefuzz.generators.grammar.draft import Draft
from tilefuzz.generators.grammar.schedules import draw_schedule
from tilefuzz.generators.grammar.statements import Filler
from tilefuzz.generators.grammar.terms import has_arithmetic
from tilefuzz.generators.grammar.tiles.atomics import has_atomics
from tilefuzz.generators.grammar.tiles.parts import TileFiller, tile_part
from tilefuzz.generators.grammar.tiles.products import has_products
from tilefuzz.generators.profile import LOOP_TILES, Construct, Profile
from tilefuzz.ir import features
from tilefuzz.ir.case import Case

SCALARS = Profile()
EVERYTHING = Profile(tiles=LOOP_TILES, atomics=True)
INEXACT = replace(EVERYTHING, features=frozenset({features.Feature.MATH, features.Feature.INEXACT}))


@dataclass(frozen=True)
class Family:
    """`draw` fills a kernel's body. The family turns its `favoured` features on more often than others do."""

    draw: Filler
    favoured: Collection[Feature] = ()
    needs: tuple[Construct, ...] = ()
    needs_arithmetic: bool = False

    def suits(self, profile: Profile) -> bool:
        dtypes = [each for each in profile.dtypes if has_arithmetic(each) or not self.needs_arithmetic]
        return bool(dtypes) and profile.allows(*self.needs)


@dataclass(frozen=True)
class TileFamily:
    """`fill` draws statements on tiles, for a profile that has tiles and that `is_enough`."""

    fill: TileFiller
    is_enough: Callable[[Profile], bool]

    def suits(self, profile: Profile) -> bool:
        return profile.tiles is not None and self.is_enough(profile)


def _has_numbers(profile: Profile) -> bool:
    return any(map(has_arithmetic, profile.dtypes))


def _mixed(context: Context) -> None:
    families = [FAMILIES[name] for name in families_for(context.draft.profile) if name != "mixed"]
    others = [family for family in families if isinstance(family, Family)]
    tiled = [
        partial(tile_part, each.fill, is_mixed=True) for each in families if isinstance(each, TileFamily)
    ]
    # One family's features reach into the parts of all the others.
    context.draft.favoured = context.choices.pick(others).favoured
    mixed.mixed(context, [family.draw for family in others], tiled)


FAMILIES: dict[str, Family | TileFamily] = {
    "nested-predicates": Family(
        nested_predicates.nested_predicates, nested_predicates.FAVOURED, (Construct.BLOCKS,)
    ),
    "guarded-casts": Family(guarded_casts.guarded_casts),
    "wraparound": Family(wraparound.wraparound),
    "copy-layouts": Family(copy_layouts.copy_layouts, needs=(Construct.COPIES,)),
    "control-flow": Family(control_flow.control_flow, control_flow.FAVOURED),
    "index-arithmetic": Family(index_arithmetic.index_arithmetic, index_arithmetic.FAVOURED),
    "reductions": Family(reductions.reductions, needs_arithmetic=True),
    "matmul": TileFamily(matmul.matmul, has_products),
    "pipelines": TileFamily(pipelines.pipelines, _has_numbers),
    "tile-reductions": TileFamily(tile_reductions.tile_reductions, _has_numbers),
    "tile-shapes": TileFamily(tile_shapes.tile_shapes, lambda profile: bool(profile.dtypes)),
    "atomics": TileFamily(atomics.atomics, has_atomics),
    "fused": TileFamily(fused.fused, fused.has_fusions),
    "mixed": Family(_mixed),
}


def families_for(profile: Profile) -> list[str]:
    """The names of the families that have cases within the profile."""
    return [name for name, family in FAMILIES.items() if family.suits(profile)]


def default_profile(family: str) -> Profile:
    """Give the profile of a caller who names none. It has no more than the family needs."""
    found = FAMILIES.get(family)
    return next((each for each in (SCALARS, EVERYTHING) if found and found.suits(each)), INEXACT)


def require_family(name: str, profile: Profile) -> Family | TileFamily:
    """Look a family up. Raises `ValueError` unless it exists and suits the profile."""
    if name not in FAMILIES:
        raise ValueError(f"unknown family {name!r}; the families are {', '.join(FAMILIES)}")
    if not FAMILIES[name].suits(profile):
        usable = ", ".join(families_for(profile)) or "none"
        raise ValueError(f"the target cannot express the family {name}; it can express: {usable}")
    return FAMILIES[name]


def generate(family: str, choices: Choices, profile: Profile | None = None) -> Case:
    """Draw a valid case within the profile. The same choices give the same case.

    Raises `ValueError` if the family does not suit the profile, or cannot do without an excluded operation.
    """
    profile = profile or default_profile(family)
    chosen = require_family(family, profile)
    for attempt in range(config.MAX_DRAWS):
        case = (
            _draw(chosen, choices, profile)
            if isinstance(chosen, Family)
            else _draw_tiles(chosen, choices, profile)
        )
        exclusion = profile.exclusion_in(case.kernel)
        if exclusion is None:
            return case
        if attempt == 0:
            # A source that has run dry, or that Hypothesis has shrunk, would give the same case for ever.
            choices = RandomChoices(choices.below(config.REDRAW_SEEDS))
    raise ValueError(
        f"the target cannot express the family {family}: {config.MAX_DRAWS} cases in a row have an excluded "
        f"operation, such as {exclusion}"
    )


def _draw(chosen: Family, choices: Choices, profile: Profile) -> Case:
    draft = Draft(choices, profile, chosen.favoured)
    context = Context(draft)
    chosen.draw(context)
    kernel = draft.kernel(context.body)
    return draft.case(kernel, draw_schedule(draft, kernel) if profile.allows(Construct.SCHEDULES) else ())


def _draw_tiles(chosen: TileFamily, choices: Choices, profile: Profile) -> Case:
    draft = Draft(choices, profile)
    draft.runs = choices.pick(tile_config.RUNS)
    context = Context(draft)
    tile_part(chosen.fill, context)
    case = draft.case(draft.kernel(context.body), ())
    # Its runs differ in their scalars alone.
    return case if case.kernel.scalars else replace(case, inputs=case.inputs[:1])
