"""The script that starts a runner. Any Python can parse it, so that an old one gets a clear message."""

import json
import os
import sys
import types

PACKAGE = "tilefuzz_targets"


def load(name):
    # type: (str) -> types.ModuleType
    """Import a module of the folder `targets`, without importing tilefuzz."""
    here = os.path.dirname(os.path.realpath(__file__))
    package = sys.modules[PACKAGE] = types.ModuleType(PACKAGE)
    package.__path__ = [os.path.dirname(os.path.dirname(here))]
    return __import__(PACKAGE + "." + name, fromlist=["__name__"])


def main():
    # type: () -> None
    config = json.loads(sys.argv[1])
    os.write(config["replies"], json.dumps({"python": sys.version_info[:3]}).encode() + b"\n")
    if sys.version_info < tuple(config["oldest_python"]):
        return
    # The modules of this folder must not hide those of the compiler.
    here = os.path.dirname(os.path.realpath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != here]
    load("outside.runner.server").main(config)


if __name__ == "__main__":
    main()
