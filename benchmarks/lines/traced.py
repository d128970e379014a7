"""TileLang's runner, which also sends each step from line to line that a build takes in its Python."""

import os
import sys

import tilelang

from ...tilelang.runner import handlers
from .channel import send

PACKAGE = os.path.dirname(tilelang.__file__) + os.sep
# These only turn the script into TIR, or are TVM's.
LEFT_OUT = tuple(PACKAGE + folder for folder in ("3rdparty", "language/eager", "language/parser"))


def build(**arguments):
    steps = set()

    def on_call(frame, event, argument):
        file, last = frame.f_code.co_filename, 0
        # A macro is rewritten before it runs, and tells its builder of each line.
        if frame.f_code.co_name == "set_fileline" and frame.f_locals["filename"].startswith(PACKAGE):
            steps.add((frame.f_locals["filename"], 0, frame.f_locals["lineno"]))
        if not file.startswith(PACKAGE) or file.startswith(LEFT_OUT):
            return None

        def on_line(frame, event, argument):
            nonlocal last
            steps.add((file, last, frame.f_lineno))
            last = frame.f_lineno
            return on_line

        return on_line

    sys.settrace(on_call)
    try:
        handlers.build(**arguments)
    finally:
        sys.settrace(None)
    send(steps=[f"{file.removeprefix(PACKAGE)}:{start}:{end}" for file, start, end in steps])


warm_up, HANDLERS = handlers.warm_up, handlers.HANDLERS | {"build": build}
