"""Happens-before, as a vector clock for each warp.

Time is one counter for the whole job. A warp's clock has a column for each agent of its CUDA block, which
holds the time up to which that agent's accesses are ordered before whatever the warp does now. Every method
takes warps as a flag for each warp of the wave.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np

from tilefuzz.devices.emulator.operation import Bits
from tilefuzz.devices.emulator.releases import CHANNELS, Releases


class Agent(IntEnum):
    """Who makes an access on a warp's behalf. A fence stands for the accesses that it has covered."""

    THREAD = 0
    COPY = 1
    BULK_READ = 2
    BULK_WRITE = 3
    PRODUCT = 4
    ASYNC_FENCE = 5
    MAP_FENCE = 6
    MEMORY_FENCE = 7
    # A copy that completes on an mbarrier is that barrier's agent, which has one column for all warps.
    MBARRIER = 8


# The scope of the widest memory fence that has come before.
FENCED = 0
# What a thread has itself waited for. The rest of its warp learns that only at the next release.
OWN = 1
FIRST_AGENT = OWN + Agent.MBARRIER
# A wait for more groups than this leaves only this many pending.
MOST_GROUPS = 63
SPARE_COLUMNS = 8


def column_of(agent: Bits | int, warp: Bits | int, warps: int) -> Bits:
    return np.asarray(FIRST_AGENT + agent * warps + warp)


def first_channel(warps: int) -> int:
    """The columns of the channels come after those of the warps' agents, and before those of mbarriers."""
    return FIRST_AGENT + Agent.MBARRIER * warps


def stack_clocks(snapshots: Sequence[Bits]) -> Bits:
    """Join clocks block after block. Older ones may lack the columns of later mbarriers."""
    width = max(known.shape[2] for known in snapshots)
    return np.concatenate(
        [
            known if known.shape[2] == width else np.pad(known, ((0, 0), (0, 0), (0, width - known.shape[2])))
            for known in snapshots
        ]
    )


@dataclass
class Timeline:
    """The time, and the releases so far. `held_bytes` counts what has piled up for the search for races."""

    now: int = 0
    releases: Releases = field(default_factory=Releases)
    held_bytes: int = 0

    def tick(self) -> int:
        self.now += 1
        return self.now


class Clocks:
    """`known` is indexed by block, warp and column. It is never changed in place, since logs refer to it."""

    def __init__(self, blocks: range, warps: int, timeline: Timeline) -> None:
        self.first_block, self.warps, self.timeline = blocks.start, warps, timeline
        self.channels = slice(first_channel(warps), first_channel(warps) + CHANNELS)
        self.columns = self.channels.stop
        self.known = np.zeros((len(blocks), warps, self.channels.start), np.int32)
        self._held: dict[Hashable, Bits] = {}
        self._groups: dict[Agent, Bits] = {}

    def _widen(self, width: int) -> None:
        if (more := width - self.known.shape[2]) > 0:
            self.known = np.pad(self.known, ((0, 0), (0, 0), (0, more)))
            self._held = {key: np.pad(rows, ((0, 0), (0, more))) for key, rows in self._held.items()}

    def reserve_channels(self) -> None:
        self._widen(self.channels.stop)

    def new_column(self) -> int:
        self.columns += 1
        self._widen(self.columns + -self.columns % SPARE_COLUMNS)
        return self.columns - 1

    def held(self, key: Hashable) -> Bits:
        """Give the clock that a barrier holds in each block, to be changed in place."""
        if key not in self._held:
            self._held[key] = np.zeros_like(self.known[:, 0])
        return self._held[key]

    def _flags(self, warps: Bits) -> Bits:
        return warps.reshape(-1, self.warps)

    def _replace(self, known: Bits) -> None:
        self.known = known
        self.timeline.held_bytes += known.nbytes

    def _with_own(self) -> Bits:
        """Give the clocks that the warps would release, in which what a thread knows is its warp's."""
        clocks, warp = self.known.copy(), np.arange(self.warps)[:, None]
        clocks[:, :, OWN + Agent.THREAD] = self.timeline.now
        diagonal = slice(None), warp, column_of(np.arange(Agent.MBARRIER), warp, self.warps)
        clocks[diagonal] = np.maximum(clocks[diagonal], clocks[:, :, OWN:FIRST_AGENT])
        clocks[:, :, OWN:FIRST_AGENT] = 0
        return clocks

    def release(self, warps: Bits) -> Bits:
        """Give for each block all that is ordered before any of these warps."""
        joined: Bits = (self._with_own() * self._flags(warps)[:, :, None]).max(axis=1)
        return joined

    def acquire(self, warps: Bits, clocks: Bits) -> None:
        """Order the warps after their block's clock."""
        self._replace(np.maximum(self.known, clocks[:, None] * self._flags(warps)[:, :, None]))

    def meet_all(self) -> None:
        """Pass a barrier with every warp of every block."""
        self._replace(self._with_own().max(axis=1, keepdims=True).repeat(self.warps, axis=1))

    def meet_within(self, warps: Bits) -> None:
        """Order the threads of each warp among themselves."""
        self._replace(np.maximum(self.known, self._with_own() * self._flags(warps)[:, :, None]))

    def advance(self, warps: Bits, column: Bits | int, times: Bits | int) -> None:
        known = self.known.copy()
        place = slice(None), np.arange(self.warps), column
        known[place] = np.maximum(known[place], self._flags(warps * times))
        self._replace(known)

    def commit(self, agent: Agent, warps: Bits) -> None:
        """Close a group of asynchronous operations. Each warp keeps its groups' times, newest first."""
        if agent not in self._groups:
            self._groups[agent] = np.zeros((len(warps), MOST_GROUPS + 1), np.int32)
        groups = self._groups[agent]
        groups[warps, 1:] = groups[warps, :-1]
        groups[warps, 0] = self.timeline.now

    def wait(self, agent: Agent, warps: Bits, pending: int) -> Bits | int:
        """Complete all but the newest `pending` groups, and give the time up to which they go."""
        if agent not in self._groups:
            return 0
        times = self._groups[agent][:, min(pending, MOST_GROUPS)]
        # A product belongs to the whole warpgroup, under the name of its first warp.
        leaders = column_of(agent, np.arange(self.warps) & ~3, self.warps)
        self.advance(warps, leaders if agent is Agent.PRODUCT else OWN + agent, times)
        return times

    def awaited(self, agent: Agent) -> Bits:
        """Give for each warp the time up to which it has itself waited for an agent."""
        warp = np.arange(self.warps)
        return np.ravel(self._with_own()[:, warp, column_of(agent, warp, self.warps)])

    def fence(self, fence: Agent, warps: Bits) -> None:
        """Cover the threads' accesses that are ordered before these warps."""
        self.advance(warps, OWN + fence, self.timeline.now)
        written, shown = (column_of(a, np.arange(self.warps), self.warps) for a in (Agent.THREAD, fence))
        newly = self.known[:, :, written] * self._flags(warps)[:, :, None]
        self.known[:, :, shown] = np.maximum(self.known[:, :, shown], newly)

    def acquire_turns(self, turns: Bits) -> None:
        """Order each warp after some turns of each channel."""
        self.reserve_channels()
        known = self.known.copy()
        acquired = known[:, :, self.channels]
        np.maximum(acquired, turns.reshape(acquired.shape), out=acquired)
        self._replace(known)
