"""Adapt torch and each compiler right after the program imports it, so that nothing is imported for us."""

import importlib
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_ROOT = __name__.partition(".")[0]
# For each module, the function that adapts it.
ADAPTERS = {
    "torch": "emulated.runner.torch_tensors:install",
    "triton": "triton.runner.driver:install",
    "tilelang": "tilelang.runner.driver:install",
    "tvm": "tvm.runner.driver:install",
}


class AdaptingLoader:
    def __init__(self, loader: Any, adapter: str) -> None:
        self._loader, self._adapter = loader, adapter

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        path, _, function = self._adapter.partition(":")
        getattr(importlib.import_module(f"{_ROOT}.{path}"), function)()


class AdaptingFinder:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in ADAPTERS:
            return None
        for finder in sys.meta_path:
            if finder is not self and (spec := finder.find_spec(name, path, target)):
                # A mere folder of that name has no origin, and is no compiler.
                if spec.origin:
                    loader: Any = AdaptingLoader(spec.loader, ADAPTERS[name])
                    spec.loader = loader
                return spec
        return None


def watch() -> None:
    sys.meta_path.insert(0, AdaptingFinder())
