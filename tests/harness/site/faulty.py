"""The built-in compiler with a defect that `--option defect=NAME` chooses."""

import ctypes
import os
import re
import time
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

from tilefuzz.compiler import pipeline
from tilefuzz.compiler.errors import require
from tilefuzz.compiler.passes import place_barriers, vectorize
from tilefuzz.ir.expressions import Binary
from tilefuzz.ir.walk import find
from tilefuzz.targets.builtin import BuiltinTarget
from tilefuzz.targets.target import Target

simplify, write_program = pipeline.simplify, pipeline.write_program


def has_min(kernel):
    return any(node.op == "min" for node in find(kernel, Binary))


def on_min(action):
    """A simplifier that does something worse than simplify when it meets `min`."""
    return patch.object(
        pipeline, "simplify", lambda kernel: action() if has_min(kernel) else simplify(kernel)
    )


def spin():
    while True:
        pass


def hoard():
    held = b"x" * (1100 << 20)
    time.sleep(600)
    return held


def refuse_all_but_the_trivial_case(kernel):
    require(len(kernel.params) == 2 and kernel.buffers[0].shape == (4,), "not today")
    return simplify(kernel)


def fail_once(kernel):
    marker = Path(os.environ["FAULTY_MARKER"])
    if has_min(kernel) and not marker.exists():
        marker.touch()
        raise ValueError("only once")
    return simplify(kernel)


def crash_from_the_second_time(kernel):
    marker = Path(os.environ["FAULTY_MARKER"])
    if has_min(kernel):
        if marker.exists():
            ctypes.string_at(0)
        marker.touch()
    return simplify(kernel)


# A kernel's first line, and its first pointer.
HEAD = r"__global__ .*?\* (\w+).*\) \{\n"


def in_cuda(pattern, replacement):
    """A code generator that garbles kernels with `min`."""

    def write(kernel, name):
        program = write_program(kernel, name)
        return (
            replace(program, text=re.sub(pattern, replacement, program.text)) if has_min(kernel) else program
        )

    return patch.object(pipeline, "write_program", write)


DEFECTS = {
    "none": nullcontext,
    "no-barriers": lambda: patch.object(place_barriers.Touched, "conflicts", lambda *_: False),
    "no-alignment": lambda: patch.object(vectorize, "known_divisor", lambda _: 0),
    "segfault": lambda: on_min(lambda: ctypes.string_at(0)),
    "late-segfault": lambda: patch.object(pipeline, "simplify", crash_from_the_second_time),
    "hang": lambda: on_min(spin),
    "greed": lambda: on_min(hoard),
    "refusal": lambda: patch.object(pipeline, "simplify", refuse_all_but_the_trivial_case),
    "once": lambda: patch.object(pipeline, "simplify", fail_once),
    "max-for-min": lambda: in_cuda(r"min", "max"),
    "bad-syntax": lambda: in_cuda(r"\}\n$", "oops }\n"),
    "stray-store": lambda: in_cuda(HEAD, r"\g<0>((char*)\1)[-1] = 77;\n"),
    "wild-store": lambda: in_cuda(HEAD, r"\g<0>((char*)\1)[1 << 30] = 77;\n"),
    "profiled": lambda: in_cuda(HEAD, r'\g<0>asm volatile("pmevent 1;");\n'),
    "adapter": nullcontext,
}


class FaultyTarget(BuiltinTarget):
    name = "faulty"
    drawn_options = {}  # noqa: RUF012

    def __init__(self, settings):
        super().__init__(settings)
        self.patches = ExitStack()
        self.patches.enter_context(DEFECTS[settings.options.get("defect", "none")]())

    def close(self):
        self.patches.close()
        super().close()

    def check_options(self, options):
        Target.check_options(self, {key: value for key, value in options.items() if key != "defect"})

    def run(self, cases, *, skip_refused=False):
        print("noise on standard output")
        if self.settings.options.get("defect") == "adapter" and any(has_min(case.kernel) for case in cases):
            raise KeyError("a slip in the adapter")
        return super().run(cases, skip_refused=skip_refused)
