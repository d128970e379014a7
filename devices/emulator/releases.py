"""What atomic writes have released, for the atomic reads that acquire it in any CUDA block.

Atomics take turns, which one counter numbers. Addresses fall into a few channels, and a warp's clock has for
each channel the last turn that it has acquired. An access is known to whoever has acquired the turn that
released it.
"""

import numpy as np

from tilefuzz.devices.emulator.operation import Bits

# The last channel is for the atomics of a whole tensor, and every acquire learns from it.
ADDRESS_CHANNELS = 19
# There are as many again for releases that only their own block may acquire.
WIDE_CHANNELS = ADDRESS_CHANNELS + 1
CHANNELS = 2 * WIDE_CHANNELS
COLUMN_BITS, TIME_BITS = 12, 31
NEVER = np.iinfo(np.int32).max


def release_keys(blocks: Bits, columns: Bits, times: Bits) -> Bits:
    """Give a number for an agent's access, or for all its accesses up to that time."""
    keys: Bits = (blocks.astype(np.uint64) << COLUMN_BITS | columns.astype(np.uint64)) << TIME_BITS
    return keys | times.astype(np.uint64)


class Releases:
    """`passed_on` has for each channel the turns that its releasers had themselves acquired."""

    def __init__(self) -> None:
        self.turns = 0
        self.passed_on = np.zeros((CHANNELS, CHANNELS), np.int32)
        self.by_channel: dict[int, list[tuple[Bits, Bits]]] = {}

    def _sorted(self, channel: int) -> tuple[Bits, Bits]:
        parts = self.by_channel[channel]
        if len(parts) > 1 or parts[0][1][-1] != NEVER:
            keys, turns = map(np.concatenate, zip(*parts, strict=True))
            ranks = np.unique(keys, return_index=True)[1][: -1 if NEVER in turns else None]
            parts[:] = [(np.append(keys[ranks], ~np.uint64(0)), np.append(turns[ranks], NEVER))]
        return parts[0]

    def first_turns(self, channel: int, accesses: Bits) -> Bits:
        """Give the turn that first released each access on a channel."""
        keys, turns = self._sorted(channel)
        found = keys.searchsorted(accesses)
        return np.where(keys[found] >> TIME_BITS == accesses >> TIME_BITS, turns[found], NEVER)

    def retain(self, accesses: Bits, since: int) -> None:
        """Forget the releases that are the first for none of these accesses, nor for any since that time."""
        for channel in self.by_channel:
            keys, turns = self._sorted(channel)
            needed = keys & np.uint64(NEVER) >= since
            needed[keys.searchsorted(accesses)] = True
            self.by_channel[channel] = [(keys[needed], turns[needed])]
