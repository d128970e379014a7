from contextlib import closing

import pytest

from tilefuzz.devices.select import open_device


@pytest.fixture(scope="session")
def card():
    with closing(open_device("gpu")) as opened:
        yield opened


@pytest.fixture(params=["emulator", pytest.param("gpu", marks=pytest.mark.gpu)])
def device(request):
    """Each real device in turn, so that hardware checks what the tests expect of the emulator."""
    return request.getfixturevalue("card") if request.param == "gpu" else open_device("emulator")
