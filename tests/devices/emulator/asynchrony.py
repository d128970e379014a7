"""Write kernels with inline PTX, and run them whole or with a statement left out."""

import re

from tests.devices.kernels import compiled
from tilefuzz.devices.device import Job, Launch
from tilefuzz.devices.emulator.device import Emulator

HELPERS = r"""
#define PTX(text) asm volatile(text ::: "memory")
#define WITH(text, ...) asm volatile(text :: __VA_ARGS__ : "memory")
#define AT(pointer) "r"((unsigned)__cvta_generic_to_shared((const void*)(pointer)))
#define INIT(barrier, count) WITH("mbarrier.init.shared::cta.b64 [%0], %1;", AT(barrier), "r"(count))
#define ARRIVE(barrier) WITH("mbarrier.arrive.shared::cta.b64 _, [%0];", AT(barrier))
#define EXPECT(barrier, bytes) \
    WITH("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;", AT(barrier), "r"(bytes))
#define WAIT(barrier, parity) WITH("{ .reg .pred p; again: " \
    "mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1; @!p bra again; }", AT(barrier), "r"(parity))
struct __align__(64) Map { char bytes[128]; };
#define MAP const __grid_constant__ Map
"""


def run(device, source, buffers, *, threads, blocks=1, maps=None, shared=0):
    """Launch `k` with the buffers and then the maps. A buffer that a map describes is no parameter."""
    maps = maps or {}
    described = {each.buffer for each in maps.values()}
    parameters = (*(name for name in buffers if name not in described), *maps)
    launch = Launch("k", parameters, (blocks, 1, 1), (threads, 1, 1), shared)
    module = compiled(HELPERS + source, "sm_90a")
    ((seen,),) = device.run(module, [Job((launch,), [buffers], maps=maps)])
    return seen


def result(device, source, buffers, name="Out", **launch):
    seen = run(device, source, buffers, **launch)
    assert seen.fault is None
    return seen.buffers[name]


def fault(source, old, new, buffers, **launch):
    """Give the fault of a kernel in which `old` has become `new`."""
    assert source.count(old) == 1
    seen = run(Emulator(), source.replace(old, new), buffers, **launch)
    assert seen.fault
    return seen.fault


def quoted(fault):
    """Give the opcodes that a fault quotes."""
    return " ".join(re.findall(r"^(?:@\S+ )?(\S+)", fault.quote, re.MULTILINE))
