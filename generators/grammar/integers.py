"""Integer expressions over loop variables and scalars, of the kinds that simplifiers rewrite."""

from tilefuzz.generators import config, value_config
from tilefuzz.generators.grammar.context import Context
from tilefuzz.generators.grammar.functions import applied, wants_function
from tilefuzz.generators.grammar.inputs import unsigned_types
from tilefuzz.generators.grammar.terms import Term, cast, combine, confine, limits, literal, select, widened
from tilefuzz.ir.build import convert
from tilefuzz.ir.dtypes import I8, I16, I32, I64
from tilefuzz.ir.expressions import Binary, BinaryOp, Cast, Compare, Expr

_EXTREMA: tuple[BinaryOp, ...] = ("min", "max")
_RING: tuple[BinaryOp, ...] = ("+", "-", "+", "-", "*")
_MASKS: tuple[BinaryOp, ...] = ("&", "|", "^")
_SHIFTS: tuple[BinaryOp, ...] = ("<<", ">>")
_DIVISION_PAIRS: tuple[tuple[BinaryOp, BinaryOp], ...] = (("//", "%"), ("truncdiv", "truncmod"))


def integer(context: Context) -> Term:
    """An expression that neither overflows nor divides by zero, at least as wide as an index."""
    term = _Expression(context).draw(context.choices.pick(config.INTEGER_DEPTHS))
    return widened(term, context.constant(0))[0]


def compare(context: Context, left: Term, right: Term | None = None) -> Expr:
    """A comparison, by default with a constant that `left` can be on either side of."""
    choices = context.choices
    op = choices.pick(config.COMPARISONS)
    if right is None:
        # Values crowd round the middle of their bounds, and are seldom equal to any one of many.
        quarter = left.span // 4
        op = "<" if op in ("==", "!=") and left.span > 8 else op
        low, high = left.low + quarter + (op in ("<", ">=")), left.high - quarter - (op in ("<=", ">"))
        right = literal(choices.integer(low, high) if low <= high else left.low, left.dtype)
        if left.span > 1 and context.draft.maybe(config.EDGE_CUTS):
            cut = choices.pick((left.low + (op in ("<", ">=")), left.high - (op in ("<=", ">"))))
            right = literal(cut, left.dtype)
    left, right = widened(left, right)
    return Compare(op, left.expr, right.expr)


def calculated(context: Context, value: int, depth: int = 2) -> Expr:
    """A calculation on constants that gives `value`, which is not negative."""
    other = _magnitude(context)
    rest = context.choices.below(other)
    operands: dict[BinaryOp, tuple[int, int]] = {
        "+": (value - min(value, rest), min(value, rest)),
        "-": (value + other, other),
        "//": (value * other + rest, other),
        "%": (2 * value + other, value + other),
        "truncmod": (2 * value + other, value + other),
        "min": (value + other, value),
        "^": (value ^ other, other),
        ">>": (2 * value + rest % 2, 1),
    }
    op = context.choices.pick(list(operands))
    left, right = operands[op]
    is_nested = left > 0 and depth > 1 and context.choices.boolean()
    first = calculated(context, left, depth - 1) if is_nested else context.constant(left).expr
    return Binary(op, first, first.like(right))


def divisor(context: Context) -> Term:
    """Draw a divisor that is never 0. A run-time one keeps its sign over the runs."""
    draft = context.draft
    if draft.maybe(config.NEAR_OVERFLOW):
        huge = limits(draft.index_type)[1] >> context.choices.pick(config.HUGE_DIVISOR_SHIFTS)
        term = context.constant(huge + context.choices.integer(0, 1))
    elif not draft.maybe(config.VARIABLE_DIVISORS):
        term = context.constant(_magnitude(context))
    elif context.variables and context.choices.boolean():
        variable = context.choices.pick(context.variables)
        term = variable + (context.choices.pick(config.MULTIPLES) - variable.low)
    else:
        term = draft.scalar_between("d", 1, 2 * draft.base)
    return -term if draft.maybe(config.NEGATIVE_DIVISORS) else term


def table_lookup(context: Context, variable: Term, low: int, high: int) -> Term:
    """An index from a new table. No entry repeats if there are three values or more, and enough for all."""
    draft = context.draft
    dtypes = [
        each for each in draft.profile.dtypes if each.is_integer and each.min <= low <= high <= each.max
    ]
    if not dtypes:
        return confine(variable, low, high)
    table = draft.input(draft.any_type(dtypes), (variable.span,), (low, high), "Index")
    entry = context.read(table, [(variable - variable.low).expr])
    return Term(convert(entry.expr, draft.index_type), low, high)


def _magnitude(context: Context) -> int:
    multiple = context.draft.base * context.choices.pick(config.MULTIPLES)
    if context.draft.maybe(config.UNRELATED_CONSTANTS):
        return context.choices.pick((*config.CONSTANTS, multiple - 1, multiple + 1))
    return multiple


class _Expression:
    """One expression, which remembers its parts so that they can come back."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self.draft = context.draft
        self.choices = context.choices
        self.parts: list[Term] = []

    def draw(self, depth: int) -> Term:
        if self.parts and self.draft.maybe(config.REPEATED_TERMS):
            return self.choices.pick(self.parts)
        if depth <= 0:
            return self._leaf()
        operand = self.draw(depth - 1)
        term = self._extend(operand, depth)
        self.parts.append(term if term.is_exact and term.span > 1 else operand)
        return self.parts[-1]

    def _leaf(self) -> Term:
        bound = [term for term in self.context.bindings if term.dtype in (I32, I64)]
        known = [term for term in self.context.variables + bound if term.span > 1]
        if not known or self.draft.maybe(config.RUNTIME_SCALARS):
            return self.draft.scalar_between("s", *config.SCALAR_RANGE)
        if self.context.varying and self.draft.maybe(config.LOADED_INTEGERS):
            return table_lookup(self.context, self.context.varying[0], *config.SCALAR_RANGE)
        return self.choices.pick(known)

    def _constant(self, like: Term) -> int:
        value = min(_magnitude(self.context), limits(like.dtype)[1])
        return -value if self.draft.maybe(config.NEGATIVE_CONSTANTS) else value

    def _other(self, like: Term, depth: int) -> Term:
        if self.choices.boolean():
            other = self.draw(self.choices.integer(0, depth - 1))
            if other is not like or self.draft.maybe(config.EQUAL_OPERANDS):
                return other
        return literal(self._constant(like), like.dtype)

    def _extend(self, term: Term, depth: int) -> Term:
        """Apply one more operation to `term`. The result may overflow, but none of its operands does."""
        draft, choices = self.draft, self.choices
        if wants_function(draft):
            return applied(draft, term)
        if unsigned_types(draft) and draft.maybe(value_config.UNSIGNED_STEPS):
            return self._unsigned(term)
        if draft.maybe(config.BIT_OPERATIONS):
            return self._bits(term, depth)
        if draft.maybe(config.NEAR_OVERFLOW):
            return self._near_overflow(term)
        if draft.maybe(config.MIXED_WIDTHS):
            return self._other_width(term)
        if draft.maybe(config.INTEGER_SELECTS):
            condition = compare(self.context, self.draw(depth - 1))
            return select(condition, *widened(term, self._other(term, depth)), lazy=choices.boolean())
        match choices.weighted(config.INTEGER_FORMS):
            case "affine":
                scaled = term * choices.pick((self._constant(term), 1))
                return scaled + self._other(term, depth) if scaled.is_exact else term
            case "division":
                return self._divided(term)
            case "binary":
                left, right = choices.shuffled((term, self._other(term, depth)))
                return combine(choices.pick(_RING), left, right)
            case "extremum":
                cut = choices.integer(term.low, term.high)
                if term.span > 1 and draft.maybe(config.EDGE_CUTS):
                    cut = choices.pick((term.low + 1, term.high - 1))
                inside = literal(cut, term.dtype)
                return combine(choices.pick(_EXTREMA), term, choices.pick((inside, self._other(term, depth))))
        return self._recombined(term)

    def _around_zero(self, term: Term) -> Term:
        """The term less one of its own values, if that cannot overflow."""
        moved = term - self.choices.integer(term.low, term.high)
        return moved if moved.is_exact else term

    def _divided(self, term: Term) -> Term:
        op = self.choices.pick(config.DIVISIONS)
        if self.draft.maybe(config.SIGNED_DIVIDENDS):
            term = self._around_zero(term)
        if not self.draft.maybe(config.ZERO_DIVISORS):
            return combine(op, term, divisor(self.context))
        term, by = widened(term, self._around_zero(self._leaf()))
        most = by.magnitude if op in ("%", "truncmod") else term.magnitude
        result = Term(Binary(op, term.expr, by.expr), -most, most)
        return select(Compare("!=", by.expr, by.expr.like(0)), result, term, lazy=True)

    def _recombined(self, term: Term) -> Term:
        """A quotient and a remainder put together again, rightly or nearly so."""
        by = divisor(self.context)
        scale = self.choices.pick((by, divisor(self.context)))
        quotient = combine(self.choices.pick(_DIVISION_PAIRS)[0], term, by) * scale
        if not quotient.is_exact:
            return term
        remainder = combine(self.choices.pick(_DIVISION_PAIRS)[1], term, by)
        return self.choices.pick((quotient + remainder, term - quotient))

    def _bits(self, term: Term, depth: int) -> Term:
        if self.choices.boolean():
            other = self.choices.pick((self._other(term, depth), literal(self.draft.base - 1, term.dtype)))
            return combine(self.choices.pick(_MASKS), term, other)
        amount = literal(self.choices.integer(1, config.MAX_SHIFT), term.dtype)
        if self.draft.maybe(config.VARIABLE_DIVISORS):
            amount = confine(self._leaf(), 0, config.MAX_SHIFT)
        return combine(self.choices.pick(_SHIFTS), term, amount)

    def _near_overflow(self, term: Term) -> Term:
        low, high = limits(term.dtype)
        slack = self.choices.pick(config.OVERFLOW_SLACK)
        match self.choices.integer(0, 3):
            case 0:
                return term + max(0, high - max(term.high, 0) - slack)
            case 1:
                return term + min(0, low - min(term.low, 0) + slack)
            case 2 if term.low >= 0:
                return (high - slack) - term
        return term * max(1, high // max(term.magnitude, 1) - slack)

    def _unsigned(self, term: Term) -> Term:
        """Move a term to where the signed range ends in an unsigned type, work on it there, and come back."""
        choices, dtype = self.choices, self.choices.pick(unsigned_types(self.draft))
        half, natural = 1 << (dtype.bits - 1), term - term.low
        if not natural.is_exact or term.span > half:
            return term
        lifted = cast(natural, dtype) + (half - choices.below(term.span))
        if choices.boolean(1 / 4):
            return select(compare(self.context, lifted), term, literal(0, term.dtype), choices.boolean())
        op = choices.pick(value_config.UNSIGNED_OPERATORS)
        if op in _EXTREMA:
            other = choices.integer(lifted.low, lifted.high)
        else:
            other = choices.integer(1, config.MAX_SHIFT) if op == ">>" else _magnitude(self.context)
        result = combine(op, lifted, other)
        result -= result.low
        return cast(result, term.dtype) if result.within(*limits(term.dtype)) else term

    def _other_width(self, term: Term) -> Term:
        widths = [each for each in (I64, I16, I8) if each in self.draft.profile.dtypes]
        dtype = self.choices.pick([I32, *widths])
        if term.within(*limits(dtype)):
            return cast(term, dtype)
        if term.dtype.bits <= dtype.bits:
            return term
        # The cast wraps, perhaps to the most negative value, which only a wider type can work with.
        return cast(Term(Cast(dtype, term.expr), int(dtype.min), int(dtype.max)), term.dtype)
