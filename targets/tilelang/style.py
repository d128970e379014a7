"""The ways to write one case in TileLang."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Style:
    """Choices that a TileLang programmer has, none of which changes the answer. The defaults are plain."""

    threads: int = 32
    copies: bool = False
    fragments: bool = False
    staged: bool = False
    int32_loops: bool = False
    simple_vectors: bool = False
    no_restrict: bool = False
    bind_bounds: bool = False
    zero_minus: bool = False
    disable_tma: bool = False
