"""Draw a schedule for a kernel."""

from dataclasses import replace

from tilefuzz.generators import config
from tilefuzz.generators.grammar.draft import Draft
from tilefuzz.generators.grammar.schedule_model import Model, bare_sites
from tilefuzz.generators.grammar.tuning import TUNED_SCHEDULES, TuningModel
from tilefuzz.generators.profile import Construct, Feature
from tilefuzz.ir.case import Step
from tilefuzz.ir.shapes import has_tiles
from tilefuzz.ir.statements import Atomic, Kernel
from tilefuzz.ir.walk import find


def draw_schedule(draft: Draft, kernel: Kernel) -> tuple[Step, ...]:
    """Draw steps for the nests of a kernel that hold neither tiles nor atomics."""
    if draft.profile.tiles or draft.profile.atomics:
        scalar = tuple(stmt for stmt in kernel.body if not (has_tiles(stmt) or find(stmt, Atomic)))
        kernel = replace(kernel, body=scalar)
    is_tuned = draft.profile.has(Feature.TUNING_STEPS) and draft.on(TUNED_SCHEDULES)
    model = (TuningModel if is_tuned else Model)(draft, kernel)
    if model.sites:
        count = draft.choices.pick(config.STEP_COUNTS)
    elif draft.profile.allows(Construct.BLOCKLESS_STEPS) and draft.on(config.BLOCKLESS_SCHEDULES):
        model.sites, count = (
            list(bare_sites(kernel.body, [])),
            draft.choices.pick(config.BLOCKLESS_STEP_COUNTS),
        )
    else:
        count = 0
    return model.draw(count)
