"""What benchmarking helpers do in place of their repeats, since the emulator's times say nothing of a GPU."""

import time
from collections.abc import Callable, Sequence
from functools import wraps
from inspect import signature
from typing import Any


def run_once(helper: Callable[..., Any]) -> Callable[..., Any]:
    """Make a `do_bench` call its function once, and give those milliseconds in the form asked for."""

    @wraps(helper)
    def measure(*arguments: Any, **keywords: Any) -> Any:
        given = signature(helper).bind(*arguments, **keywords).arguments
        start = time.perf_counter()
        next(iter(given.values()))()
        milliseconds = (time.perf_counter() - start) * 1000
        quantiles: Sequence[float] | None = given.get("quantiles")
        if quantiles is not None:
            return milliseconds if len(quantiles) == 1 else [milliseconds] * len(quantiles)
        return [milliseconds] if given.get("return_mode") == "all" else milliseconds

    return measure
