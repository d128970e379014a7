import os
import sys
from contextlib import closing

import pytest

from tilefuzz.targets.flydsl.target import FlyDslTarget
from tilefuzz.targets.target import Settings


@pytest.fixture(scope="session")
def flydsl_python():
    return os.environ.get("TILEFUZZ_FLYDSL_PYTHON", sys.executable)


@pytest.fixture(scope="session")
def flydsl(flydsl_python):
    with closing(FlyDslTarget(Settings("flydsl", python=flydsl_python))) as target:
        yield target
