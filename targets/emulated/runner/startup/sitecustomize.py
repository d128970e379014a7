"""Python imports this as it starts, and so the program's subprocesses get the emulated GPU too."""

import os
import runpy
import sys


def main():
    # type: () -> None
    here = os.path.dirname(os.path.realpath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != here]
    # The program may start any other Python, however old, for work that has nothing to do with kernels.
    if "TILEFUZZ_RUN" in os.environ and sys.version_info >= (3, 10):
        boot = runpy.run_path(os.path.join(here, "..", "..", "..", "outside", "runner", "boot.py"))
        boot["load"]("emulated.runner.imports").watch()
    # This module has hidden the installation's own.
    ours = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError:
        sys.modules["sitecustomize"] = ours


if __name__ == "sitecustomize":
    main()
