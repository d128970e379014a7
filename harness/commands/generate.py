"""`generate`: print a case."""

from tilefuzz.harness.campaign.draw import Draw, chosen_families
from tilefuzz.harness.commands.output import Exit, say
from tilefuzz.ir.printer import print_case
from tilefuzz.targets.registry import target_class


def generate(family: str | None, seed: int, target: str) -> Exit:
    kind = target_class(target)
    families = chosen_families([family] if family else [], kind)
    draw = Draw(seed, (families[seed % len(families)],))
    say(print_case(draw.case(0, kind)[1]).rstrip())
    return Exit.NOTHING_NEW
