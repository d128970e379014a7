"""Where a language's names are found, and why campaigns do without some of them."""

import ast
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tilefuzz.ir.case import Case


def strings_in_source(target: Any, case: Case) -> Iterable[str]:
    """Give every string in a case's source, for a language whose programs name their own options."""
    nodes = ast.walk(ast.parse(target.source(case)))
    return (node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str))


@dataclass(frozen=True)
class Language:
    """A word is a name (`load`, `hopper.fence`), a keyword (`load(volatile)`) or an option (`maxnreg=`).

    Each key of the tables lists words with spaces between them, and its value is their reason. A word may
    have wildcards, as in `atomic_*(scope)`.
    """

    # The modules whose public names count, with the prefix that their words get. A name that an earlier
    # module has for the same object counts once. Any other public submodule counts as one name.
    modules: Mapping[str, str]
    # The dataclasses and enumerations that list the compiler's options, each as `MODULE:CLASS`.
    option_classes: Sequence[str]
    # What cannot affect a result. It is left out of the share.
    inert: Mapping[str, str]
    # What can affect a result, but is not written. It counts against the share.
    unwritten: Mapping[str, str]
    # What is written, but so seldom that a campaign may miss it. Then it counts as not written.
    seldom: Mapping[str, str] = field(default_factory=dict)
    # The function that each method or property stands for, such as `cast` for `to`.
    methods: Mapping[str, str] = field(default_factory=dict)
    # Gives the names of the options with which the target compiles a case.
    options_of: Callable[[Any, Case], Iterable[str]] = strings_in_source
