import os
import sys
from contextlib import closing

import pytest

from tilefuzz.targets.target import Settings
from tilefuzz.targets.tvm.target import TvmTarget


@pytest.fixture(scope="session")
def tvm_python():
    return os.environ.get("TILEFUZZ_TVM_PYTHON", sys.executable)


@pytest.fixture(scope="session")
def tvm(tvm_python):
    with closing(TvmTarget(Settings("tvm", python=tvm_python, device="emulator"))) as target:
        yield target
