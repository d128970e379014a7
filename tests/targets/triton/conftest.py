import os
import sys
from contextlib import closing

import pytest

from tilefuzz.targets.target import Settings
from tilefuzz.targets.triton.target import TritonTarget


@pytest.fixture(scope="session")
def python():
    return os.environ.get("TILEFUZZ_TRITON_PYTHON", sys.executable)


@pytest.fixture(scope="session")
def triton(python):
    with closing(TritonTarget(Settings("triton", python=python, device="emulator"))) as target:
        yield target
