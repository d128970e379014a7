"""Triton's back ends, and the options that a launch gives to each."""

from dataclasses import dataclass

from tilefuzz.devices.architectures import AMD_ARCHES, compute_capability
from tilefuzz.ir.case import Options, OptionValue
from tilefuzz.targets.triton.style import CUDA_IDIOMS, RECENT_IDIOMS, Idiom

HOPPER, BLACKWELL = 90, 100
_WARP_GROUP = 4
# libdevice has these functions for NVIDIA's cards only (language/extra/hip/libdevice.py).
_CUDA_FUNCTIONS, _RECENT_AMD_FUNCTIONS = ("exp10", "mulhi"), ("clz", "popc", "finitef", "isfinited", "rint")


@dataclass(frozen=True)
class CompileOption:
    """A keyword of a launch. The first of its `values` is the default, and a 0 is not passed."""

    values: tuple[OptionValue, ...]
    # NVIDIA's cards have it from this compute capability on. None stands for never.
    capability: int | None = 0
    on_amd: bool = True
    is_recent: bool = False
    # The compute capabilities that cannot take these values.
    excluded: tuple[int, ...] = ()


def _seldom(plain: OptionValue, *others: OptionValue) -> tuple[OptionValue, ...]:
    return *[plain] * (9 * len(others)), *others


COMPILE_OPTIONS = {
    "num_stages": CompileOption((0, 0, 0, 1, 2, 4)),
    "enable_fp_fusion": CompileOption((False, True)),
    "sanitize_overflow": CompileOption(_seldom(True, False)),
    # Twelve warps, which is the most that a kernel here has, can each have so many registers.
    "maxnreg": CompileOption(_seldom(0, 64, 168), on_amd=False),
    # `sm_103` came with version 8.8 (PTX ISA, ".target").
    "ptx_version": CompileOption(_seldom(0, 87), on_amd=False, excluded=(103,)),
    "enable_reflect_ftz": CompileOption((True, True, False), on_amd=False),
    "sched4reg": CompileOption(_seldom(False, True), on_amd=False, is_recent=True),
    "min_shared_mem": CompileOption(_seldom(0, 16384), on_amd=False, is_recent=True),
    "num_ctas": CompileOption((*[1] * 39, 2), HOPPER, on_amd=False),
    "clc": CompileOption(_seldom(False, True), BLACKWELL, on_amd=False, is_recent=True),
    "waves_per_eu": CompileOption(_seldom(0, 1, 2), None),
    "matrix_instr_nonkdim": CompileOption((0, 0, 16, 32), None),
    "kpack": CompileOption((1, 1, 2), None),
}


@dataclass(frozen=True)
class Backend:
    """An architecture, and whether the Triton that compiles for it is 3.9 or later."""

    arch: str
    is_recent: bool

    @property
    def is_amd(self) -> bool:
        return self.arch in AMD_ARCHES

    @property
    def capability(self) -> int:
        """The compute capability, which is 0 for AMD."""
        return 0 if self.is_amd else compute_capability(self.arch)

    @property
    def gpu_target(self) -> tuple[str, str | int, int]:
        """The fields of Triton's `GPUTarget`, of which the last is the size of a warp."""
        return ("hip", self.arch, 64) if self.is_amd else ("cuda", self.capability, 32)

    @property
    def lacking_idioms(self) -> set[Idiom]:
        return {*(() if self.is_recent else RECENT_IDIOMS), *(CUDA_IDIOMS if self.is_amd else ())}

    @property
    def lacking_functions(self) -> tuple[str, ...]:
        return (*_CUDA_FUNCTIONS, *(() if self.is_recent else _RECENT_AMD_FUNCTIONS)) if self.is_amd else ()

    def can_specialize(self, warps: int) -> bool:
        """Tell whether a loop may ask for warp specialisation. Hopper's pass splits one group of warps."""
        if self.capability >= BLACKWELL:
            return warps % _WARP_GROUP == 0
        return self.capability >= HOPPER and warps == _WARP_GROUP

    def has(self, option: CompileOption) -> bool:
        on_nvidia = option.capability is not None and self.capability >= option.capability
        on_nvidia &= self.capability not in option.excluded
        return (option.on_amd if self.is_amd else on_nvidia) and (self.is_recent or not option.is_recent)

    def launch_options(self, own: Options) -> dict[str, OptionValue]:
        """Give those of a case's options that are keywords of a launch here."""
        known = (key for key, option in COMPILE_OPTIONS.items() if key in own and self.has(option))
        passed = {key: own[key] for key in known if own[key] or isinstance(own[key], bool)}
        if passed.get("num_ctas", 1) != 1:
            # The pass `lower-clc` says that it takes no clusters.
            passed.pop("clc", None)
        # Assertions need `debug`. That would also check for overflow, which a disabled lane is free to have.
        return passed | ({"debug": True, "sanitize_overflow": False} if own.get("facts") == "assert" else {})
