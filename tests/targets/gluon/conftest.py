import os
import sys
from contextlib import closing

import pytest

from tilefuzz.targets.gluon.target import GluonTarget
from tilefuzz.targets.target import Settings


@pytest.fixture(scope="session")
def python():
    return os.environ.get("TILEFUZZ_TRITON_PYTHON", sys.executable)


@pytest.fixture(scope="session")
def gluon(python):
    with closing(GluonTarget(Settings("gluon", python=python, device="emulator"))) as target:
        yield target
