"""Make `torch.cuda` describe one card, on which all work is done by the time that its call returns."""

import time
from collections.abc import Callable
from contextlib import nullcontext
from types import SimpleNamespace
from typing import Any, NoReturn

import torch

from . import card

# Programs ask for this to see whether the card's instructions can be compiled. It is NVRTC's.
CUDA_VERSION = "13.0"
PROPERTIES = SimpleNamespace(
    name=card.NAME,
    major=card.MAJOR,
    minor=card.MINOR,
    gcnArchName=card.NAME,
    multi_processor_count=card.MULTIPROCESSORS,
    total_memory=card.MEMORY_BYTES,
    warp_size=card.WARP_SIZE,
    max_threads_per_block=card.THREADS_PER_BLOCK,
    max_threads_per_multi_processor=card.THREADS_PER_MULTIPROCESSOR,
    regs_per_multiprocessor=card.REGISTERS,
    shared_memory_per_block=card.STATIC_SHARED_BYTES,
    shared_memory_per_block_optin=card.SHARED_BYTES,
    shared_memory_per_multiprocessor=card.SHARED_BYTES + 1024,
    L2_cache_size=card.L2_BYTES,
    clock_rate=card.CLOCK_KHZ,
    memory_clock_rate=card.CLOCK_KHZ,
    memory_bus_width=card.BUS_BITS,
    is_integrated=0,
    is_multi_gpu_board=0,
)


def always(answer: Any) -> Callable[..., Any]:
    return lambda *arguments, **keywords: answer


class Event:
    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        self.record()

    def record(self, stream: Any = None) -> None:
        self._seconds = time.perf_counter()

    def elapsed_time(self, end: "Event") -> float:
        return (end._seconds - self._seconds) * 1000

    query = always(True)
    synchronize = wait = always(None)


class Stream(nullcontext[None]):
    cuda_stream = 0
    device = torch.device("cpu")

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__()

    def record_event(self, event: Event | None = None) -> Event:
        event = event or Event()
        event.record()
        return event

    query = always(True)
    synchronize = wait_event = wait_stream = always(None)


class Selection(nullcontext[None]):
    """There is one device and one stream, so choosing either changes nothing."""

    def __init__(self, choice: Any) -> None:
        super().__init__()


def refuse_graph(*arguments: Any, **keywords: Any) -> NoReturn:
    raise RuntimeError("CUDA graphs need a real GPU")


_ANSWERS = {
    "is_available": True,
    "device_count": 1,
    "current_device": 0,
    "get_device_capability": (card.MAJOR, card.MINOR),
    "get_device_name": card.NAME,
    "get_device_properties": PROPERTIES,
    "get_arch_list": [f"sm_{card.CAPABILITY}"],
    "is_bf16_supported": card.MAJOR >= 8,
    "is_current_stream_capturing": False,
    "current_stream": Stream(),
    "default_stream": Stream(),
    "mem_get_info": (card.MEMORY_BYTES, card.MEMORY_BYTES),
    **dict.fromkeys(
        ("memory_allocated", "max_memory_allocated", "memory_reserved", "max_memory_reserved"), 0
    ),
    **dict.fromkeys(("init", "_lazy_init", "set_device", "set_stream", "synchronize", "empty_cache")),
    "reset_peak_memory_stats": None,
}


def install() -> None:
    cuda = torch.cuda
    for name, answer in _ANSWERS.items():
        setattr(cuda, name, always(answer))
    cuda.Event, cuda.Stream, cuda.ExternalStream = Event, Stream, Stream
    cuda.device = cuda.device_of = cuda.stream = Selection
    # All random numbers come from the CPU's generator.
    cuda.manual_seed = cuda.manual_seed_all = lambda seed: torch.default_generator.manual_seed(int(seed))
    cuda.get_rng_state = lambda device="cuda": torch.get_rng_state()
    cuda.set_rng_state = lambda state, device="cuda": torch.set_rng_state(state)
    cuda.CUDAGraph.__new__ = refuse_graph
    for name in ("range_push", "range_pop", "range_start", "range_end", "mark"):
        setattr(cuda.nvtx, name, always(0))
    cuda.profiler.start = cuda.profiler.stop = always(None)
    torch.accelerator.synchronize = always(None)
    torch.version.cuda = torch.version.cuda or CUDA_VERSION
