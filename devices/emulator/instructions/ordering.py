"""The order that atomic accesses and memory fences give."""

from collections.abc import Collection
from typing import NamedTuple
from zlib import crc32

import numpy as np

from tilefuzz.devices.emulator.clocks import FENCED, Agent, column_of
from tilefuzz.devices.emulator.lanes import Lanes
from tilefuzz.devices.emulator.operation import Bits
from tilefuzz.devices.emulator.references import Span
from tilefuzz.devices.emulator.releases import ADDRESS_CHANNELS, CHANNELS, NEVER, WIDE_CHANNELS, release_keys

# How far a fence or an atomic reaches.
BLOCK, DEVICE = 1, 2
# Warps that touch more channels than this, on average, are updating a tensor and not a flag.
FEW_CHANNELS = 2


def scope_among(qualifiers: Collection[str]) -> int:
    return BLOCK if "cta" in qualifiers or "cluster" in qualifiers else DEVICE


class Semantics(NamedTuple):
    """An atomic access. It `reads` if it gives a value that is used."""

    reads: bool
    writes: bool
    acquires: bool
    releases: bool
    scope: int

    @staticmethod
    def of(qualifiers: Collection[str], *, reads: bool, writes: bool) -> "Semantics":
        acquires, releases = (
            each in qualifiers or "acq_rel" in qualifiers for each in ("acquire", "release")
        )
        return Semantics(reads, writes, acquires, releases, scope_among(qualifiers))


class Ordering:
    """`observed` has the turns that each warp's atomic reads have seen, which its next fence acquires."""

    def __init__(self, lanes: Lanes) -> None:
        self.clocks, self.releases = lanes.clocks, lanes.history.releases
        self.observed = np.zeros((len(lanes.active_warps()), CHANNELS), np.int32)
        self.has_fences = False

    def fence(self, warps: Bits, scope: int) -> None:
        self.has_fences = True
        self.clocks.fence(Agent.MEMORY_FENCE, warps)
        self.clocks.advance(warps, FENCED, scope)
        self.clocks.acquire_turns(self.observed * warps[:, None])

    def access(self, lanes: Lanes, span: Span, semantics: Semantics) -> None:
        """Take a turn for each warp, in order. After a fence, a relaxed access releases and acquires too."""
        if not lanes.can_race or not (semantics.releases or self.has_fences or self.releases.by_channel):
            return
        words = span.pieces * span.size // 4 + crc32(span.region.name.encode())
        touched = np.zeros((len(self.observed), WIDE_CHANNELS), bool)
        touched[lanes.warp[lanes.active if span.lanes is None else span.lanes], words % ADDRESS_CHANNELS] = (
            True
        )
        warps, fenced = lanes.active_warps(), self.clocks.known[:, :, FENCED].reshape(-1)
        turns = (self.releases.turns + warps.cumsum()).astype(np.int32)
        self.releases.turns = int(turns[-1])
        is_tensor = np.count_nonzero(touched) > FEW_CHANNELS * np.count_nonzero(warps)
        if semantics.writes:
            channels = (
                warps[:, None] & (np.arange(WIDE_CHANNELS) == ADDRESS_CHANNELS) if is_tensor else touched
            )
            reach = np.minimum(DEVICE if semantics.releases else fenced, semantics.scope) * warps
            for scope, first in ((DEVICE, 0), (BLOCK, WIDE_CHANNELS)):
                if (reach == scope).any():
                    self.release(channels & (reach == scope)[:, None], first, turns, semantics)
        if semantics.reads or (semantics.acquires and not is_tensor):
            touched[:, ADDRESS_CHANNELS] = warps
            self.observe(np.tile(touched, 2), turns)
            if (acquiring := warps & (semantics.acquires | (fenced > 0))).any():
                self.clocks.acquire_turns(self.observed * acquiring[:, None])

    def release(self, channels: Bits, first: int, turns: Bits, semantics: Semantics) -> None:
        clocks, warps = self.clocks, np.arange(self.clocks.warps)
        clocks.reserve_channels()
        for channel in np.flatnonzero(channels.any(axis=0)).tolist():
            clock, before = clocks.release(channels[:, channel]), clocks.held(("released", first + channel))
            if not semantics.releases:
                fenced, own = (
                    column_of(each, warps, len(warps)) for each in (Agent.MEMORY_FENCE, Agent.THREAD)
                )
                clock[:, own] = clock[:, fenced]
            passed_on = self.releases.passed_on[first + channel]
            np.maximum(passed_on, clock[:, clocks.channels].max(axis=0), out=passed_on)
            clock[:, clocks.channels] = 0
            if len((places := (clock > before).nonzero())[0]):
                keys = release_keys(places[0] + clocks.first_block, places[1], clock[places])
                earliest = np.where(channels[:, channel], turns, NEVER).reshape(len(clock), -1).min(axis=1)
                self.releases.by_channel.setdefault(first + channel, []).append((keys, earliest[places[0]]))
                clocks.timeline.held_bytes += 2 * keys.nbytes
                np.maximum(before, clock, out=before)

    def observe(self, channels: Bits, turns: Bits) -> None:
        seen = channels * turns[:, None]
        for channel in self.releases.by_channel:
            np.maximum(seen, self.releases.passed_on[channel] * channels[:, channel, None], out=seen)
        np.maximum(self.observed, seen, out=self.observed)
