import sys
from contextlib import closing

import pytest

from tilefuzz.devices.select import open_device
from tilefuzz.ir.outcomes import BrokenEnvironmentError


def test_without_pycuda_auto_takes_the_emulator_and_gpu_says_why(monkeypatch):
    monkeypatch.setitem(sys.modules, "pycuda", None)
    device = open_device("auto", "sm_80")
    assert (device.name, device.arch) == ("emulator", "sm_80")
    with pytest.raises(BrokenEnvironmentError, match="PyCUDA is not installed"):
        open_device("gpu")


def test_auto_takes_a_usable_gpu_and_counts_round_the_two_cards(stand_in_driver):
    with closing(open_device("auto", gpu_index=3)) as device:
        assert (device.name, device.arch) == ("gpu", "sm_90")
        assert device.description == "GPU 1, Stand-in, driver for CUDA 13.0"


def test_auto_passes_over_a_gpu_without_a_driver(stand_in_driver, monkeypatch):
    monkeypatch.setenv("STAND_IN_DRIVER", "absent")
    assert open_device("auto").name == "emulator"


@pytest.mark.parametrize(
    ("defect", "options", "message"),
    [
        ("absent", {}, "No NVIDIA driver is installed"),
        ("stub", {}, "stub, not a driver"),
        ("cuda-12", {}, r"supports CUDA 12\.8, but"),
        ("no-card", {}, "no CUDA-capable device"),
        ("old-card", {}, "is sm_70, but NVRTC"),
        ("segfault", {}, "crashed or hung as it started"),
        ("", {"arch": "sm_100"}, "cannot run code for sm_100"),
        ("new-card", {"arch": "sm_100f"}, "is sm_120, and cannot run code for sm_100f"),
    ],
)
def test_gpu_never_falls_back_and_names_the_cause(stand_in_driver, monkeypatch, defect, options, message):
    monkeypatch.setenv("STAND_IN_DRIVER", defect)
    with pytest.raises(BrokenEnvironmentError, match=message):
        open_device("gpu", **options)


def test_a_malformed_architecture_is_refused():
    with pytest.raises(BrokenEnvironmentError, match="write it like sm_90"):
        open_device("emulator", "hopper")
