import pytest

from tilefuzz.devices.select import open_device


@pytest.fixture(scope="session", params=["emulator", pytest.param("gpu", marks=pytest.mark.gpu)])
def device(request):
    """Each real device in turn, so that hardware checks what the tests expect of the emulator."""
    opened = open_device(request.param)
    yield opened
    opened.close()
