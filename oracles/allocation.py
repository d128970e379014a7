"""Judge the size of a new cache."""

from dataclasses import dataclass

from tilefuzz.ir.statements import Kernel


@dataclass(frozen=True)
class Cache:
    """`step` gave `buffer` a cache of `elements`, which serves the block `block` of the kernel `before`."""

    step: str
    before: Kernel
    block: str
    buffer: str
    elements: int
