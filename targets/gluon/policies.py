"""Make the cache policies of accesses, as text. None changes what an access reads or writes."""

from typing import Literal

from tilefuzz.targets.gluon.style import GluonStyle

Access = Literal["load", "store", "copy", "tma"]
# Only the first two may be a secondary priority (language/nvidia/ampere/__init__.py).
_PRIORITIES = ("evict_unchanged", "evict_first", "evict_last", "evict_normal")
_MODIFIERS = {"load": ("ca", "cg"), "store": ("wb", "cg", "cs", "wt")}


def policy_keyword(style: GluonStyle, buffer: str, access: Access) -> str:
    """Give the keyword for an access of a buffer with its comma, or nothing if no policy is asked for."""
    if not style.of("cache_policy", buffer):
        return ""
    pick = style.variant_of(buffer, "policy").pick
    neutral = [f"eviction_policy={pick(_PRIORITIES[1:])!r}"]
    priority = f"{pick(_PRIORITIES)!r}, {pick((1.0, 0.5, 0.125))}, {pick(_PRIORITIES[:2])!r}"
    nvidia = [f"l2=ampere.FractionalEvictionPolicy({priority})"]
    if access in _MODIFIERS:
        modifier = f"cache_modifier={pick(_MODIFIERS[access])!r}"
        neutral.append(modifier)
        nvidia += [f"l1={pick((*_PRIORITIES, 'no_allocate'))!r}", modifier]
    if access in ("load", "copy"):
        nvidia.append(f"l2_prefetch_size={pick((64, 128, 256))}")
    policies = [f"ampere.CachePolicy({field})" for field in nvidia if style.machine.capability]
    return f", cache_policy={pick([*policies, f'gl.CachePolicy({pick(neutral)})'])}"
