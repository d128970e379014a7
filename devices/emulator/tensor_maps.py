"""The 128 bytes of a tensor map. They are opaque to kernels, so this layout is the emulator's own."""

import numpy as np

from tilefuzz.devices.device import TensorMap

MOST_DIMENSIONS = 5
# The fields have the names that `tensormap.replace` gives them. `rank` counts from 0.
LAYOUT = np.dtype(
    [
        ("global_address", "u8"),
        ("global_stride", "u8", MOST_DIMENSIONS),
        ("global_dim", "u4", MOST_DIMENSIONS),
        ("box_dim", "u4", MOST_DIMENSIONS),
        ("element_stride", "u4", MOST_DIMENSIONS),
        ("rank", "u4"),
        ("elemtype", "u2"),
        ("interleave_layout", "u2"),
        ("swizzle_mode", "u2"),
        ("swizzle_atomicity", "u2"),
        ("fill_mode", "u8"),
    ]
)
# By the numbers of `tensormap.replace`.
ELEMENT_TYPES = ("u8", "u16", "u32", "s32", "u64", "s64", "f16", "f32", "f32", "f64", "bf16", "tf32", "tf32")
FROM_DRIVER = {8: 9, 9: 10, 10: 8}


def encode(tensor: TensorMap, address: int) -> bytes:
    """Encode a map whose buffer lies at `address`."""
    fields = np.zeros((), LAYOUT)
    fields["global_address"], fields["rank"] = address + tensor.offset, len(tensor.sizes) - 1
    fields["elemtype"] = FROM_DRIVER.get(tensor.dtype, tensor.dtype)
    fields["interleave_layout"], fields["swizzle_mode"] = tensor.interleave, tensor.swizzle
    fields["fill_mode"] = tensor.fill
    for name, values in (
        ("global_stride", tensor.strides),
        ("global_dim", tensor.sizes),
        ("box_dim", tensor.box),
        ("element_stride", tensor.element_strides),
    ):
        fields[name][: len(values)] = values
    return fields.tobytes()
