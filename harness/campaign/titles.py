"""Say in one line what happens to what: the kernel's most telling construct, and then the fault."""

import re

from tilefuzz.harness.campaign.constructs import casts_in, constructs
from tilefuzz.harness.campaign.unusual import PLACES
from tilefuzz.harness.checking.blame import RANGE
from tilefuzz.harness.checking.judge import Outcome
from tilefuzz.ir.case import Case
from tilefuzz.ir.dtypes import BOOL, F32, I32
from tilefuzz.ir.expressions import Math
from tilefuzz.ir.outcomes import CODEGEN, Verdict
from tilefuzz.ir.statements import WarpOp
from tilefuzz.ir.walk import expressions, find
from tilefuzz.targets.target import option_key

# The first of these that a case has is its subject. Schedule steps come before all, and functions after them.
SUBJECTS: dict[tuple[str, ...], str] = {
    ("changed-bound",): "loop that overwrites its bound",
    ("stages", "dot"): "pipelined matrix product",
    ("stages",): "pipelined loop",
    ("dot",): "matrix product",
    ("sort",): "sort",
    ("scan",): "scan",
    ("arg-reduction",): "index of an extreme",
    ("reduction",): "reduction",
    **{(f"atomic-{op}",): "atomic update" for op in ("add", "min-max", "bits", "exchange", "cas")},
    ("gather",): "gather",
    ("transpose",): "transposition",
    ("reshape",): "reshaped tile",
    ("edge",): "access at a tile's edge",
    ("break",): "loop with `break`",
    ("continue",): "loop with `continue`",
    ("while",): "`while` loop",
    ("call",): "call",
    ("tiled-copy",): "tiled copy",
    ("copy",): "copy",
    ("barrier",): "kernel with a barrier",
    ("bitcast",): "bit cast",
}
PLAINER_SUBJECTS = {
    "vectorized": "vectorised loop",
    "division": "division or remainder",
    "indirect": "access at a loaded index",
    "min-max": "minimum or maximum",
    "bits": "bitwise operation",
    "tile": "tile assignment",
    "condition": "guarded statement",
    "parallel": "parallel loop",
}
# The first pattern that a verdict's message has says what happens. `{space}` is the memory that it names.
EFFECTS = {
    Verdict.RACE: {
        r"reads it, with no (`cp.async` wait|wait)": "reads {space} before its copy lands",
        r"wgmma": "does not wait for or fence a product",
        r"no `fence": "lacks a fence between threads and TMA",
        r"no (`cp.async` )?wait": "does not wait for a copy",
        r"only some threads": "has a barrier or a shuffle that only some threads reach",
        r"": "lets two threads race on {space}",
    },
    Verdict.OUT_OF_BOUNDS: {r"writ|changed": "writes out of bounds", r"": "goes out of bounds"},
    Verdict.WRONG_VALUE: {r"": "silently gives wrong values"},
    Verdict.STRAY_WRITE: {r"": "overwrites an element that it should leave alone"},
    Verdict.UNINITIALIZED_READ: {r"": "uses a value that nothing wrote"},
    Verdict.MISALIGNED: {r"": "makes a misaligned access"},
    Verdict.OVER_ALLOCATION: {r"": "gets a larger cache than it needs"},
}
OF_THE_BUILD = {
    Verdict.CRASH: "crashes",
    Verdict.TIMEOUT: "hangs",
    Verdict.INTERNAL_ERROR: "fails to compile in",
}
OF_THE_RUN = {
    Verdict.CRASH: "crashes",
    Verdict.TIMEOUT: "never ends",
    Verdict.INTERNAL_ERROR: "cannot be launched",
}
TYPES_NAMED = OPTIONS_NAMED = 2
LONGEST_ERROR = 80
# What an error begins with, ahead of its own words.
PREAMBLE = re.compile(
    r"^(?:(?:\w*Error|NVRTC|error|LLVM ERROR|loc\(.*?\)): )+(?:Check failed: .*(?:false|\)) ?: ?)?"
)


def title_of(case: Case, outcome: Outcome) -> str:
    noun, verb = subject(case), effect(outcome)
    is_by_one_pass = outcome.diff and RANGE not in outcome.blame and f"`{outcome.blame}`" not in noun
    # Where no stage shows wrong code, the blame names the pass or the option without which it is right.
    is_cured = (
        not outcome.diff and outcome.verdict.kind == "wrong code" and outcome.blame not in ("", CODEGEN)
    )
    link = "after" if is_by_one_pass else "with" if is_cured and RANGE not in outcome.blame else ""
    words = f"{noun} {verb}" + (f" {link} `{outcome.blame}`" if link else "")
    return words[0].upper() + words[1:]


def full_title(case: Case, outcome: Outcome, target: str) -> str:
    """Add the few options that reduction has left, and an error's words if they are short."""
    keys = list(dict.fromkeys(option_key(key) for key in case.options.get(target, {}) if key not in PLACES))
    title = title_of(case, outcome)
    if 0 < len(keys) <= OPTIONS_NAMED and outcome.blame not in keys:
        title += f" ({', '.join(f'`{key}`' for key in keys)})"
    words = PREAMBLE.sub("", outcome.message.partition("\n")[0]).strip()
    is_telling = outcome.verdict is Verdict.INTERNAL_ERROR and " " in words and len(words) <= LONGEST_ERROR
    return f"{title}: {words}" if is_telling else title


def subject(case: Case) -> str:
    if case.schedule:
        last = list(dict.fromkeys(step.op for step in case.schedule))[-2:]
        return "kernel scheduled with " + " and ".join(f"`{op}`" for op in last)
    own = constructs(case)
    telling = (noun for needed, noun in SUBJECTS.items() if own.issuperset(needed))
    functions = [
        *(each.op for each in find(case.kernel, WarpOp)),
        *(m.function for m in find(case.kernel, Math)),
    ]
    casts = casts_in(case)
    if noun := next(telling, None) or (functions and f"`{functions[0]}`"):
        return noun + of_types(case)
    if len(casts) == 1:
        ((old, new),) = casts
        return f"cast from `{old}` to `{new}`"
    plainer = (noun for name, noun in PLAINER_SUBJECTS.items() if name in own)
    return next(plainer, "chain of casts" if casts else "store") + of_types(case)


def of_types(case: Case) -> str:
    """Name the types that reduction has left, if they are few and not the usual ones."""
    used = {each.dtype for each in expressions(case.kernel)} - {BOOL, I32, F32}
    names = sorted(f"`{dtype}`" for dtype in used)
    return f" of {' and '.join(names)}" if 0 < len(names) <= TYPES_NAMED else ""


def effect(outcome: Outcome) -> str:
    verdict, message = outcome.verdict, outcome.message
    if verdict.is_declined or verdict is Verdict.NEWLY_DECLINED:
        return "is no longer accepted"
    if verdict in OF_THE_BUILD and "compiler" in outcome.seen_by:
        place = "code generation" if outcome.blame == CODEGEN else f"`{outcome.blame}`"
        return f"{OF_THE_BUILD[verdict]} {place if outcome.blame else 'the compiler'}"
    effects = EFFECTS.get(verdict) or {r"": OF_THE_RUN.get(verdict, f"gives `{verdict}`")}
    happens = next(words for pattern, words in effects.items() if re.search(pattern, message))
    space = (
        "a shared tile"
        if " of shared " in message
        else "global memory"
        if " of global " in message
        else "memory"
    )
    return happens.format(space=space)
