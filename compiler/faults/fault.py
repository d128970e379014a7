"""What a planted fault is."""

from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType


@dataclass(frozen=True)
class PlantedFault:
    """While it is planted, `replacement` stands in for the function called `function` in `module`."""

    name: str
    summary: str
    # The steps and passes that blame may rightly name.
    stages: tuple[str, ...]
    module: ModuleType
    function: str
    replacement: Callable[..., object]
