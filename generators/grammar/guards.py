"""Conditions that hold for some iterations and fail for others, with what each side may then assume."""

from dataclasses import dataclass

from tilefuzz.generators import config
from tilefuzz.generators.grammar.context import Context
from tilefuzz.generators.grammar.indices import load
from tilefuzz.generators.grammar.integers import compare, integer
from tilefuzz.generators.grammar.terms import Term, has_arithmetic
from tilefuzz.ir.dtypes import BOOL
from tilefuzz.ir.expressions import FALSE, TRUE, Compare, Expr
from tilefuzz.ir.walk import buffers_read


@dataclass(frozen=True, slots=True)
class Guard:
    """`then` and `otherwise` are the variables that have tighter bounds on that side."""

    condition: Expr
    then: tuple[Term, ...] = ()
    otherwise: tuple[Term, ...] = ()


def guard(context: Context) -> Guard:
    draft, choices = context.draft, context.choices
    if context.conditions and draft.maybe(config.LOOK_ALIKES):
        return Guard(_look_alike(context, choices.pick(context.conditions[::-1])))
    drawn = _simple(context)
    if draft.maybe(config.COMPOUND_CONDITIONS):
        drawn = _compound(context, drawn)
    context.conditions.append(drawn.condition)
    return drawn


def repeatable(context: Context, drawn: Guard) -> list[Expr]:
    """The conditions for look-alikes under a guard. Its own is decided there, unless it reads memory."""
    if buffers_read(drawn.condition) or context.draft.maybe(config.REDUNDANT_GUARDS):
        return list(context.conditions)
    return []


def _compound(context: Context, first: Guard) -> Guard:
    connective = context.choices.pick(config.CONNECTIVES)
    if connective == "not":
        return Guard(~first.condition, first.otherwise, first.then)
    if connective == "compare":
        return Guard(
            Compare(context.choices.pick(config.COMPARISONS), first.condition, _simple(context).condition)
        )
    rest = context.nested(first.then if connective == "and" else first.otherwise)
    if not rest.varying:
        return first
    # Both sides are evaluated, so only what loads nothing may rely on the first.
    second = _on_variable(rest) if context.choices.boolean() else Guard(_simple(context).condition)
    if connective == "and":
        return Guard(first.condition & second.condition, first.then + second.then)
    return Guard(first.condition | second.condition, (), first.otherwise + second.otherwise)


def _simple(context: Context) -> Guard:
    draft, choices = context.draft, context.choices
    if draft.maybe(config.CONSTANT_CONDITIONS):
        return Guard(choices.pick((TRUE, FALSE)))
    if draft.maybe(config.DATA_CONDITIONS) or (not context.varying and choices.boolean()):
        return Guard(_on_data(context))
    if draft.maybe(config.WILD_INDICES):
        return Guard(compare(context, integer(context), integer(context) if choices.boolean() else None))
    return _on_variable(context)


def _on_variable(context: Context) -> Guard:
    draft, variable = context.draft, _variable(context)
    if variable.span > 2 and draft.maybe(config.INDEX_CONDITIONS):
        return Guard(_on_indices(context, variable))
    if draft.maybe(config.RUNTIME_BOUNDS):
        limit = runtime_limit(context, variable)
        return Guard(context.choices.pick((variable.expr < limit.expr, variable.expr >= limit.expr)))
    return bound(context, variable)


def _variable(context: Context) -> Term:
    """Pick a variable for a guard to divide. The inner ones are the likelier."""
    varying = context.varying
    if not varying:
        return context.draft.scalar("n", context.choices.shuffled(range(context.draft.runs)))
    return context.choices.pick([varying[0], *varying])


def bound(context: Context, variable: Term | None = None, form: str = "") -> Guard:
    """Constant bounds on one variable. The guard holds exactly where its `then` says."""
    choices = context.choices
    variable = variable or _variable(context)
    low, high = variable.low, variable.high
    if low == high:
        return Guard(_below(context, variable, high + 1))
    form = form or choices.weighted(config.BOUND_FORMS)
    # Of two cuts, the one that lets more through, so that there is something left for inner guards to divide.
    first, last = sorted(choices.integer(low + 1, high) for _ in range(2))
    cut = last if form == "upper" else first
    head, tail = variable.bounded(low, cut - 1), variable.bounded(cut, high)
    match form:
        case "upper":
            return Guard(_below(context, variable, cut), (head,), (tail,))
        case "equal":
            return Guard(variable.expr.equals(cut), (variable.bounded(cut, cut),))
        case "both" if first < last:
            condition = _from(context, variable, cut) & _below(context, variable, last)
            return Guard(condition, (variable.bounded(cut, last - 1),))
    return Guard(_from(context, variable, cut), (tail,), (head,))


def _below(context: Context, variable: Term, cut: int) -> Expr:
    var = variable.expr
    if context.draft.maybe(config.RESPELLED_BOUNDS):
        return context.choices.pick((var <= cut - 1, var.like(cut) > var))
    return var < cut


def _from(context: Context, variable: Term, cut: int) -> Expr:
    var = variable.expr
    if context.draft.maybe(config.RESPELLED_BOUNDS):
        return context.choices.pick((var > cut - 1, var.like(cut) <= var))
    return var >= cut


def runtime_limit(context: Context, variable: Term) -> Term:
    """A scalar that cuts the variable's range in the first run. In others it may be at an end, or beyond."""
    choices = context.choices
    inside = choices.integer(min(variable.low + 1, variable.high), variable.high)
    others = [choices.integer(variable.low - 1, variable.high + 2) for _ in range(context.draft.runs - 1)]
    return context.draft.scalar("n", [inside, *others], variable.dtype)


def _on_indices(context: Context, variable: Term) -> Expr:
    choices = context.choices
    others = [term for term in context.variables if term is not variable and term.span > 1]
    if others and choices.boolean():
        other = choices.pick(others)
        if max(variable.low, other.low) < min(variable.high, other.high) and choices.boolean():
            return compare(context, variable, other)
        return compare(
            context, choices.pick((variable + other, variable - other, other * variable.span + variable))
        )
    divisor = choices.integer(2, min(config.MAX_PERIOD, variable.span - 1))
    return compare(context, choices.pick((variable % divisor, variable // divisor, variable)))


def _on_data(context: Context) -> Expr:
    draft, choices = context.draft, context.choices
    numbers = [region for region in context.sources if has_arithmetic(region.tensor.buffer.dtype)]
    if numbers and not draft.maybe(config.FLAGS):
        # A condition that the body can change is the one that a compiler must not move or merge.
        changing = [region for region in numbers if region.writable]
        left = load(context, changing if changing and draft.maybe(config.SELF_CONDITIONS) else numbers)
        alike = [region for region in numbers if region.tensor.buffer.dtype is left.dtype]
        right = load(context, alike) if choices.boolean() else None
        if right and right != left:
            return choices.pick((left.expr < right.expr, left.expr >= right.expr))
        # The bounds of a changing tensor are far wider than its usual values.
        low, high = config.INPUT_RANGES[left.dtype]
        usual = left.bounded(max(left.low, low // 2), min(left.high, high // 2))
        return compare(context, usual if usual.span > 1 else left)
    variable = _variable(context)
    if BOOL not in draft.profile.dtypes:
        return bound(context, variable).condition
    if choices.boolean():
        return draft.scalar("flag", choices.shuffled([run % 2 for run in range(draft.runs)]), BOOL).expr
    flags = draft.input(BOOL, (variable.span,), hint="Mask")
    return context.read(flags, [(variable - variable.low).expr]).expr


def _look_alike(context: Context, condition: Expr) -> Expr:
    match context.choices.integer(0, 3), condition:
        case 2, _:
            return ~condition
        case 3, Compare(_, left, right):
            return Compare(context.choices.pick(config.COMPARISONS), left, right)
    return condition
