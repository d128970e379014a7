"""Print a language's public names and a compiler's options as JSON. This runs in the compiler's Python."""

import dataclasses
import enum
import importlib
import inspect
import json
import sys
from types import ModuleType
from typing import Any


def public_names(module: ModuleType) -> list[str]:
    """Give `__all__`, or else the names with no underscore that do not come from another package."""
    package = module.__name__.partition(".")[0]

    def is_own(value: Any) -> bool:
        if inspect.ismodule(value):
            return value.__name__.startswith(f"{module.__name__}.")
        return str(getattr(value, "__module__", package)).partition(".")[0] == package

    found = (name for name, value in vars(module).items() if not name.startswith("_") and is_own(value))
    return sorted(name for name in getattr(module, "__all__", found) if hasattr(module, name))


def parameters(value: Any) -> dict[str, list[str]]:
    """Give the parameters that can be passed by position, and the public ones that have a default."""
    if isinstance(value, enum.EnumType):
        # Its signature is that of the call which makes a new enumeration.
        return {"positional": [], "keywords": []}
    try:
        found = inspect.signature(getattr(value, "fn", value)).parameters.values()
    except (TypeError, ValueError):
        return {"positional": [], "keywords": []}
    return {
        "positional": [p.name for p in found if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)],
        "keywords": [p.name for p in found if p.default is not p.empty and not p.name.startswith("_")],
    }


def options(path: str) -> list[str]:
    module, _, name = path.partition(":")
    found = getattr(importlib.import_module(module), name)
    if issubclass(found, enum.Enum):
        return [str(member.value) for member in found]
    return [each.name for each in dataclasses.fields(found)]


def inquire(modules: dict[str, str], option_classes: list[str]) -> dict[str, Any]:
    """Give the parameters of each name, the name that each dotted path leads to, and the options."""
    names, paths = {}, {}
    first: dict[tuple[str, int], str] = {}
    for path, prefix in modules.items():
        module = importlib.import_module(path)
        for name in public_names(module):
            value = getattr(module, name)
            if not (inspect.ismodule(value) and value.__name__ in modules):
                word = paths[f"{path}.{name}"] = first.setdefault((name, id(value)), prefix + name)
                names[word] = parameters(value)
    return {"names": names, "paths": paths, "options": [o for each in option_classes for o in options(each)]}


if __name__ == "__main__":
    print(json.dumps(inquire(*json.loads(sys.argv[1]))))
