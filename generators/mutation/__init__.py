"""Change a case in one small way. The result may be ill-typed or invalid, and the caller has to check."""

from dataclasses import replace
from functools import partial

from tilefuzz.generators import config, tile_config
from tilefuzz.generators.choices import Choices
from tilefuzz.generators.grammar.draft import Draft
from tilefuzz.generators.grammar.schedules import draw_schedule
from tilefuzz.generators.mutation.control import has_control_mutations, mutated_control
from tilefuzz.generators.mutation.edits import nudged, with_one
from tilefuzz.generators.mutation.expressions import (
    has_expression_mutations,
    mutated_expression,
    with_function,
    with_other_type,
)
from tilefuzz.generators.mutation.statements import has_statement_mutations, mutated_statement
from tilefuzz.generators.mutation.tiles import (
    has_tile_mutations,
    keeps_sizes,
    mutated_tile,
    with_other_tile_size,
)
from tilefuzz.generators.profile import Construct, Profile
from tilefuzz.ir.case import Case, CaseError
from tilefuzz.ir.expressions import Buffer, Load, Scope, Slice
from tilefuzz.ir.statements import Alloc, Block
from tilefuzz.ir.walk import find, names, substitute, walk


def mutate(case: Case, choices: Choices, profile: Profile) -> Case:
    """Change the case without adding anything that the profile lacks. It may come back as it was."""
    draft = Draft(choices, profile)
    for name in names(case.kernel):
        draft.name(name)
    try:
        changed = _mutated(case, draft)
        if profile.lacks(changed.kernel) or profile.exclusion_in(changed.kernel):
            return case
        return (
            changed if not profile.tiles or keeps_sizes(case.kernel, changed.kernel, profile.tiles) else case
        )
    except CaseError:
        # The change has left a tile with no shape.
        return case


def _mutated(case: Case, draft: Draft) -> Case:
    choices, profile = draft.choices, draft.profile
    if any(map(has_tile_mutations, walk(case.kernel))) and choices.boolean(tile_config.TILE_MUTATIONS):
        if profile.tiles and choices.boolean(tile_config.SIZE_MUTATIONS):
            return with_other_tile_size(case, choices, profile.tiles)
        return with_one(case, choices, has_tile_mutations, partial(mutated_tile, choices))
    kind = choices.weighted(config.MUTATIONS)
    if kind == "schedule" and profile.allows(Construct.SCHEDULES):
        return replace(case, schedule=draw_schedule(draft, case.kernel))
    if kind == "scalar" and (scalars := [s for s in case.kernel.scalars if s.dtype.is_integer]):
        scalar = choices.pick(scalars)
        runs = ({**run, scalar.name: int(nudged(choices, run[scalar.name]))} for run in case.inputs)
        return replace(case, inputs=tuple(runs))
    if kind == "scope" and (allocs := find(case.kernel, Alloc)):
        old = choices.pick(allocs).buffer
        new = replace(old, scope=draft.allowed(_scopes_for(old, case, profile)))
        return replace(case, kernel=substitute(case.kernel, {old: new}))
    if kind == "function":
        return with_function(case, draft)
    if kind == "type":
        return with_other_type(case, draft)
    # Blocks are left in the plain loops that schedules expect.
    if kind == "control" and not find(case.kernel, Block):
        return with_one(case, choices, has_control_mutations, partial(mutated_control, draft))
    if kind == "expression":
        return with_one(case, choices, has_expression_mutations, partial(mutated_expression, choices))
    return with_one(case, choices, has_statement_mutations, partial(mutated_statement, draft))


def _scopes_for(buffer: Buffer, case: Case, profile: Profile) -> dict[Scope, int]:
    """Give the scopes that a buffer may move to. One that is read in slices stays a CUDA block's own."""
    loads = [load for load in find(case.kernel, Load) if load.buffer == buffer]
    if not any(isinstance(index, Slice) for load in loads for index in load.indices):
        return config.CACHE_SCOPES
    fits = profile.tiles is not None and profile.tiles.holds(buffer.shape)
    return dict.fromkeys(tile_config.STAGING_SCOPES, 1) if fits else config.CACHE_SCOPES
