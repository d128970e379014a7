"""The script that starts a runner. Any Python can parse it, so that an old one gets a clear message."""

import json
import os
import sys
import types

PACKAGE = "tilefuzz_runners"


def main():
    # type: () -> None
    config = json.loads(sys.argv[1])
    os.write(config["replies"], json.dumps({"python": sys.version_info[:3]}).encode() + b"\n")
    if sys.version_info < tuple(config["oldest_python"]):
        return
    # This folder holds modules that are named after the compilers, and must not hide them.
    here = os.path.dirname(os.path.realpath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != here]
    package = sys.modules[PACKAGE] = types.ModuleType(PACKAGE)
    package.__path__ = [here, os.path.dirname(config["runner"])]
    __import__(PACKAGE + ".server", fromlist=["main"]).main(config)


if __name__ == "__main__":
    main()
