import os

import pytest

from tilefuzz.targets.target import Settings
from tilefuzz.targets.tilelang.target import TileLangTarget


@pytest.fixture(scope="session")
def target():
    python = os.environ.get("TILEFUZZ_TILELANG_PYTHON")
    opened = TileLangTarget(Settings("tilelang", python=python, device="emulator"))
    yield opened
    opened.close()
