"""Skip the tests that need a GPU where there is none, and offer a stand-in for its driver."""

import gc
import os
from functools import cache
from pathlib import Path

import pytest

from tilefuzz.devices.select import open_device
from tilefuzz.harness.checking.worker import OBJECTS_PER_COLLECTION
from tilefuzz.ir.outcomes import BrokenEnvironmentError

STAND_IN = Path(__file__).parent / "devices" / "stand_in"


@cache
def why_no_gpu():
    try:
        open_device("gpu").close()
    except BrokenEnvironmentError as error:
        return str(error).splitlines()[0]
    return None


def pytest_configure():
    # The tests make as many kernels as a worker does.
    gc.set_threshold(OBJECTS_PER_COLLECTION)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("gpu") and (reason := why_no_gpu()):
            item.add_marker(pytest.mark.skip(reason=f"no usable GPU: {reason}"))


@pytest.fixture
def stand_in_driver(monkeypatch):
    """Make `pycuda` the stand-in, for spawned workers and for subprocesses."""
    monkeypatch.syspath_prepend(STAND_IN)
    monkeypatch.setenv("PYTHONPATH", str(STAND_IN), prepend=os.pathsep)
