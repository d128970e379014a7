"""Other forms for finished statements: while loops, persistent loops, calls, and bounds that change.

Each keeps the meaning, so it suits scalars and tiles alike. Blocks are left as schedules expect them.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from tilefuzz.generators import config, control_config
from tilefuzz.generators.grammar.draft import Draft
from tilefuzz.ir.build import bind, loop, store
from tilefuzz.ir.control import jumps, rewrite_jumps, variable
from tilefuzz.ir.dtypes import BOOL
from tilefuzz.ir.expressions import FALSE, TRUE, Buffer, Compare, Const, Expr, Select, Var
from tilefuzz.ir.features import Feature
from tilefuzz.ir.shapes import has_tiles
from tilefuzz.ir.statements import (
    ORDERED_LOOPS,
    Alloc,
    Barrier,
    Block,
    Body,
    Break,
    Call,
    Continue,
    For,
    If,
    Let,
    Stmt,
    WarpOp,
    While,
)
from tilefuzz.ir.traits import body_fields, lasting_declarations
from tilefuzz.ir.walk import buffers_read, buffers_written, find, names, statements, substitute


def restated(draft: Draft, body: Body) -> Body:
    """Restate some statements, at any depth. What the body declares stays in scope after it."""
    found: list[Stmt] = []
    for stmt in body:
        if not any(isinstance(inner, Block) for inner in statements((stmt,))):
            bodies = {name: _inner_body(draft, stmt, getattr(stmt, name)) for name in body_fields(stmt)}
            stmt = replace(stmt, **bodies)  # type: ignore[arg-type]
            found += _restated_loop(draft, stmt) if isinstance(stmt, For) else [stmt]
        else:
            found.append(stmt)
    return tuple(found)


def _inner_body(draft: Draft, owner: Stmt, body: Body) -> Body:
    # A compiler maps a perfect nest of independent loops as one.
    if isinstance(owner, For) and owner.kind not in ORDERED_LOOPS and _kinds(body[:1]) >= {owner.kind}:
        return restated(draft, body)
    body = restated(draft, body)
    return with_call(draft, body) if draft.wants(control_config.CALLS, Feature.CALLS) else body


def _kinds(body: Body) -> set[str]:
    return {stmt.kind for stmt in statements(body) if isinstance(stmt, For)}


def with_call(draft: Draft, body: Body) -> Body:
    """Make a function of some run of statements that writes, and that nothing jumps out of."""
    runs = []
    for stop in range(len(body), 0, -1):
        used_later = names(body[stop:])
        for start in reversed(range(stop)):
            stmt = body[start]
            is_needed = any(symbol.name in used_later for symbol in lasting_declarations(stmt))
            if is_needed or jumps((stmt,)) or "grid" in _kinds((stmt,)):
                break
            runs += [(start, stop)] * bool(buffers_written(body[start:stop]))
    if not runs:
        return body
    start, stop = draft.choices.pick(runs)
    return (*body[:start], Call(body[start:stop]), *body[stop:])


def _restated_loop(draft: Draft, old: For) -> Body:
    return next((form() for feature, form in loop_forms(draft, old).items() if draft.maybe(feature)), (old,))


def loop_forms(draft: Draft, old: For) -> dict[config.Feature, Callable[[], Body]]:
    """Give the other forms that a loop can take within the profile, each under the feature that draws it."""
    if old.kind in ("grid", "threads"):
        return {control_config.PERSISTENT: lambda: (_persistent(draft, old),)} if _can_persist(old) else {}
    if old.kind not in ORDERED_LOOPS or not isinstance(old.step, Const) or "grid" in _kinds(old.body):
        return {}
    profile, trips, step = draft.profile, _trips(old) or range(0), int(old.step.value)
    forms: dict[config.Feature, Callable[[], Body]] = {}
    if (
        profile.has(Feature.CALLS)
        and 1 < len(trips) <= control_config.MAX_REPEATED_CALLS
        and not jumps(old.body)
    ):
        forms[control_config.REPEATED_CALLS] = partial(_as_calls, draft, old, trips)
    if old.var.dtype in profile.dtypes and profile.has(Feature.WHILE_LOOPS):
        forms[control_config.WHILE_LOOPS] = partial(_as_while, draft, old, step)
    if old.var.dtype in profile.dtypes and old.kind == "range":
        forms[control_config.CHANGED_BOUNDS] = partial(_with_changed_bound, draft, old, step)
    return forms


def _trips(old: For) -> range | None:
    bounds = [int(bound.value) for bound in (old.start, old.stop, old.step) if isinstance(bound, Const)]
    return range(*bounds) if len(bounds) == 3 else None


def _can_persist(old: For) -> bool:
    """Tell whether no iteration waits for another, or uses memory that is tied to its block or thread."""
    own = {alloc.buffer for alloc in find(old.body, Alloc)}
    common = ("param", "global") if old.kind == "grid" else ("param", "global", "shared")
    waits = old.kind == "threads" and any(isinstance(stmt, Barrier | WarpOp) for stmt in statements(old.body))
    is_free = all(buffer.scope in common or buffer in own for buffer in find(old.body, Buffer))
    return bool(_trips(old)) and is_free and not waits and old.kind not in _kinds(old.body)


def _persistent(draft: Draft, old: For) -> For:
    choices, total = draft.choices, len(_trips(old) or ())
    is_grid = old.kind == "grid"
    count = choices.integer(1, total + 1) if is_grid else choices.pick(control_config.PERSISTENT_THREADS)
    worker = Var(draft.name("block_id" if is_grid else "thread_id"), old.var.dtype)
    hoists = is_grid and draft.maybe(control_config.HOISTED_BUFFERS)
    allocs = [stmt for stmt in old.body if hoists and isinstance(stmt, Alloc)]
    body = tuple(stmt for stmt in old.body if stmt not in allocs)
    turns = replace(old, start=worker, step=worker.like(count), kind="range", body=body)
    return loop(worker, count, (*allocs, turns), old.kind)


def _as_calls(draft: Draft, old: For, trips: range) -> Body:
    """Call the body once for each trip: with a binding of its own, or with one mutable scalar."""
    first, *others = (old.var.like(trip) for trip in trips)
    if old.var.name not in names(old.body):
        return (Call(old.body),) * len(trips)
    calls: list[Stmt] = []
    if old.var.dtype in draft.profile.dtypes and draft.choices.boolean():
        counter, declaration = variable(old.var.name, first)
        call = Call(substitute(old.body, {old.var: counter}))
        for value in others:
            calls += store(counter, value), call
        return (*declaration, call, *calls)
    for value in (first, *others):
        argument = bind(draft.name(old.var.name), value)
        calls += argument, Call(substitute(old.body, {old.var: argument.var}))
    return tuple(calls)


def _with_changed_bound(draft: Draft, old: For, step: int) -> Body:
    """Read a bound from a variable that the body changes. It is read once, though C would read it again."""
    part = draft.choices.weighted(control_config.CHANGED_PARTS)
    bound, declaration = variable(draft.name(part), getattr(old, part))
    changed = bound - abs(step) if (part == "stop") == (step > 0) else bound + abs(step)
    at = draft.choices.pick((len(old.body), 0))
    body = (*old.body[:at], store(bound, changed), *old.body[at:])
    return (*declaration, replace(old, body=body, **{part: bound}))  # type: ignore[arg-type]


def _as_while(draft: Draft, old: For, step: int) -> Body:
    needs = {"flag": BOOL in draft.profile.dtypes, "break": draft.profile.has(Feature.JUMPS)}
    forms = {form: weight for form, weight in control_config.WHILE_FORMS.items() if needs.get(form, True)}
    form, stop, before = draft.choices.weighted(forms), old.stop, list[Stmt]()
    if buffers_read(stop) & buffers_written(old.body):
        before.append(end := bind(draft.name("stop"), stop))
        stop = end.var

    def moved(value: Expr, distance: int) -> Expr:
        if isinstance(value, Const):
            return value.like(value.value + distance)
        return value + distance if distance > 0 else value - -distance

    counter, declaration = variable(
        draft.name(f"{old.var.name}_at"), moved(old.start, -step) if form == "early" else old.start
    )
    before += declaration
    advance: list[Stmt] = [store(counter, moved(counter, step))]
    trips = _trips(old)
    ends_exactly = bool(trips and trips[-1] + step == trips.stop) and draft.maybe(control_config.UNEQUAL_ENDS)
    following = moved(counter, step) if form == "early" else counter
    condition: Expr = Compare("!=" if ends_exactly else "<" if step > 0 else ">", following, stop)
    if draft.maybe(control_config.BARE_COUNTERS):
        body = substitute(old.body, {old.var: counter})
    else:
        body = (Let(old.var, counter), *old.body)
    if form == "early":
        return (*before, While(condition, (*advance, *body)))
    match body:
        case (If(ends, (Break(),), ()), *rest) if rest and draft.maybe(control_config.JOINED_BREAKS):
            # Only a lazy select keeps an index from passing the end, and it cannot hold a tile.
            goes_on = condition & ~ends if has_tiles(ends) else Select(condition, ~ends, FALSE, lazy=True)
            condition, body = goes_on, tuple(rest)
    if form == "flag":
        flag, declaration = variable(draft.name("more"), condition)
        before += declaration
        advance.append(store(flag, condition))
        condition = flag
    elif form == "break":
        condition, body = TRUE, (If(~condition, (Break(),)), *body)
    return (*before, While(condition, ending_with(body, tuple(advance))))


def ending_with(body: Body, last: Body) -> Body:
    """End each trip of a loop with these statements, also one that a `continue` cuts short."""
    return (
        *rewrite_jumps(body, lambda jump: (*last, jump) if isinstance(jump, Continue) else (jump,)),
        *last,
    )
