"""The properties of the card that the program is told it has."""

import json
import os

from .wire import VARIABLE

SETTINGS = json.loads(os.environ[VARIABLE])
CAPABILITY: int = SETTINGS["capability"]
ARCH: str = SETTINGS["arch"]
MAJOR, MINOR = divmod(CAPABILITY, 10)
NAME = f"NVIDIA sm_{CAPABILITY} (tilefuzz emulator)"
# Persistent kernels start a block for each, and the emulator keeps only so many threads resident.
MULTIPROCESSORS = 8
WARP_SIZE = 32
THREADS_PER_BLOCK = 1024
THREADS_PER_MULTIPROCESSOR = 2048
REGISTERS = 65536
STATIC_SHARED_BYTES = 48 * 1024
# The most for one block, from the table of compute capabilities in CUDA's programming guide.
SHARED_BYTES = 1024 * {75: 64, 80: 163, 87: 163, 90: 227, 100: 227, 103: 227, 110: 227}.get(CAPABILITY, 99)
# Some programs fill their card, and a launch holds several copies of its tensors.
MEMORY_BYTES = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") // 16
L2_BYTES = 1 << 20
# Programs divide by these to print a utilisation, which means nothing here.
CLOCK_KHZ = 1_000_000
BUS_BITS = 1024
GRID_LIMITS = (2**31 - 1, 65535, 65535)
