"""Which of the program's memory a pointer points into."""

import ctypes
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any


@dataclass(frozen=True)
class Storage:
    """One allocation. `dtype` is NumPy's name for the type of its elements."""

    address: int
    size: int
    dtype: str

    @property
    def memory(self) -> memoryview:
        return memoryview((ctypes.c_char * self.size).from_address(self.address)).cast("B")


# By the identity of the object that owns the memory.
_known: dict[int, tuple["weakref.ref[Any]", Callable[[Any], Storage]]] = {}


def remember(owner: Any, locate: Callable[[Any], Storage]) -> None:
    """Let kernels reach the memory for as long as its owner lives. It may move, so it is located late."""
    key, known = id(owner), _known
    known[key] = weakref.ref(owner, lambda _: known.pop(key, None)), locate


@contextmanager
def remembering(storages: Iterable[Storage]) -> Iterator[None]:
    """Let kernels reach memory that no Python object owns, for a while."""
    owners = [replace(storage) for storage in storages]
    for owner in owners:
        remember(owner, lambda storage: storage)
    try:
        yield
    finally:
        for owner in owners:
            del _known[id(owner)]


def live_storages() -> list[Storage]:
    owners = [(reference(), locate) for reference, locate in list(_known.values())]
    return [storage for owner, locate in owners if owner is not None and (storage := locate(owner)).size]


def holder(address: int, storages: list[Storage]) -> Storage | None:
    """Find the largest storage that holds the address, or else one that ends there."""
    around = [each for each in storages if each.address <= address <= each.address + each.size]
    return max(around, key=lambda each: (address < each.address + each.size, each.size), default=None)


def pointed_to(table: Storage, storages: list[Storage]) -> list[Storage]:
    """Find the storages whose addresses a storage of 64-bit integers holds."""
    if table.dtype not in ("int64", "uint64") or table.size % 8:
        return []
    low, high = min(each.address for each in storages), max(each.address + each.size for each in storages)
    words = sorted({word for word in table.memory.cast("Q") if low <= word <= high})
    return list(dict.fromkeys(found for word in words if (found := holder(word, storages))))
