"""Write a mask over a buffer's elements as a short text, which a campaign can store."""

import base64
import zlib

import numpy as np

from tilefuzz.oracles.expected import Mask


def packed(mask: Mask) -> str:
    return base64.b64encode(zlib.compress(np.packbits(mask).tobytes())).decode() if mask.any() else ""


def unpacked(text: str, size: int) -> Mask:
    data = zlib.decompress(base64.b64decode(text))
    return np.unpackbits(np.frombuffer(data, np.uint8), count=size).astype(np.bool_)
