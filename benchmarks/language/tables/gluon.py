"""Gluon's language, with its modules for the cards that campaigns compile for, as Triton 3.9.0 has them.

The module of any other card counts as one name. The methods of descriptors are not counted.
"""

from collections.abc import Mapping

from benchmarks.language.language import Language
from benchmarks.language.tables.triton import LANGUAGE as TRITON

_LANGUAGE = "triton.experimental.gluon.language"
_NVIDIA = (
    *("ampere", "ampere.async_copy", "hopper", "hopper.mbarrier", "hopper.tma", "hopper.cluster"),
    *("ampere.mbarrier", "blackwell", "blackwell.tma", "blackwell.clc"),
)
_AMD = ("hint", "cdna3", "cdna4", "cdna4.async_copy")


def _of_options(table: Mapping[str, str]) -> dict[str, str]:
    """Take the compiler's options from one of Triton's tables."""
    options = {
        " ".join(word for word in key.split() if word.endswith("=")): why for key, why in table.items()
    }
    return {key: why for key, why in options.items() if key}


LANGUAGE = Language(
    modules={
        _LANGUAGE: "",
        f"{_LANGUAGE}.nvidia": "nvidia.",
        **{f"{_LANGUAGE}.nvidia.{name}": f"{name}." for name in _NVIDIA},
        f"{_LANGUAGE}.amd": "amd.",
        **{f"{_LANGUAGE}.amd.{name}": f"{name}." for name in _AMD},
    },
    option_classes=TRITON.option_classes,
    options_of=TRITON.options_of,
    methods={"to": "cast"},
    inert={
        "device_print static_print": "They only print.",
        "static_assert convert_layout(assert_trivial)": "It stops a compilation, or does nothing.",
        "device_assert(msg)": "It is the text that a failed assertion prints.",
        "expect_zero": "It gives back its argument, except under the sanitizer of floats.",
        "*.async_copy_global_to_shared* *.async_copy_shared_to_global": (
            "They have been removed, and only raise an error."
        ),
        "reshape(can_reorder) ravel(can_reorder) hint.sched_barrier(allow) *(scale_factor)": (
            "Only the default is accepted."
        ),
        "base_type base_value block_type tensor tuple_type void shared_memory_descriptor* "
        "hopper.tma.tensor_descriptor* blackwell.tensor_memory_descriptor* blackwell.clc.clc_result": (
            "They are the front end's classes and types for the values that other functions make."
        ),
        "blackwell._TensorMemoryLinearLayout": "It can only be printed.",
        "num_stages= clc= matrix_instr_nonkdim= kpack=": "Only passes that Gluon skips read it.",
        **_of_options(TRITON.inert),
    },
    unwritten={
        "float8e4b15 float8e4b8 float8e5b16": "A case has only the two 8-bit floats of the OCP standard.",
        "fp4_to_fp cdna3.get_scaled_upcast_fp4_scale_layout cdna4.load_shared_fp4_repacked *(fp4_padded)": (
            "No tensor holds `e2m1`, and the writer does not pack it into bytes."
        ),
        "cdna4.scaled_downcast": "No cast of a case has a scale for each group of elements.",
        "cdna?.scaled_upcast(axis)": "It is for `e2m1` alone.",
        "cdna4.mfma_scaled(cd_regclass)": "It is drawn only for `mfma`.",
        "cdna4.compute_efficient_padded_shared_layout(is_k_contig)": (
            "Only a left operand is staged, by rows."
        ),
        "cumprod": "A case has no scan of products.",
        "atomic_poll": "No program of a case waits for another.",
        "blackwell.clc.try_cancel blackwell.clc.load_result": "No program takes over another's work.",
        "fpsan": "It is for the sanitizer of floats, which changes results.",
        "aggregate_replace": "A case has no records.",
        "dtype tuple": "Kernels name a type, and use Python's own tuples.",
        "bank_conflicts": "It counts while compiling, and no kernel here depends on the count.",
        "nvidia.rubin amd.cdna5 amd.gfx1250 amd.rdna3 amd.rdna4 amd.AMDWMMALayout": "Its card is not drawn.",
        "amd.slice": "A part of a tile is taken with `split`.",
        "hopper.tma.async_load_im2col blackwell.tma.async_gather blackwell.tma.async_scatter": (
            "Descriptors only move whole blocks."
        ),
        "hopper.async_store *Shared*Layout(cga_layout) SharedLinearLayout(block_bases) *(multicast) "
        "*(from_cta) *(two_ctas) *.MBarrierLayout(cga_layout) *.TensorMemory*Layout(cga_layout) "
        "*.fence_async_shared(cluster)": ("In a cluster, all values stay in registers."),
        "amd.AMDMFMALayout(cga_layout)": "These cards have no clusters.",
        "barrier(cluster)": "`hopper.cluster.barrier` is written in its place.",
        "hopper.cluster.barrier(relaxed)": "Each barrier that is written has to order memory.",
        "*.mbarrier.arrive(pred) *.mbarrier.expect(pred) *.mbarrier.wait(pred) hopper.tma.async_load(pred)": (
            "An `if` is written in its place."
        ),
        "*.mbarrier_arrive(increment_count)": (
            "An mbarrier is set up for one arrival, not for one from each thread."
        ),
        "*.async_load(cache_modifier) *_load_to_shared(cache_modifier)": "A copy keeps the cache's default.",
        "blackwell.allocate_tensor_memory(value)": "Tensor memory is filled with `store`.",
        "blackwell.*2(dtype)": "The operands and the result of an operation have one type.",
        "full_like(shape) full_like(layout) zeros_like(*)": "`full` or `zeros` is written in its place.",
        "SharedLinearLayout(alignment)": "No TMA or product reads a linear layout, so the default is enough.",
        "m??(return_indices_tie_break_left)": "With `False`, a tie has more than one right answer.",
        "device_assert(mask)": "Only facts about scalars are asserted.",
        "hopper.tma.make_tensor_descriptor(padding_option)": "No case pads with NaN.",
        "map_elementwise(pack)": "The function that is mapped takes one element.",
        "pointer_type(address_space)": "Every buffer lies in global memory.",
        "pointer_type(const)": "Gluon has no `const` for a kernel's parameters.",
        **_of_options(TRITON.unwritten),
    },
    seldom={
        "histogram histogram(*)": "It takes an atomic that adds one number at a tile of places.",
        "reduce_or reduce(keep_dims) reduce_or(keep_dims) xor_sum(keep_dims)": (
            "Few cases have a bitwise reduction."
        ),
        "atomic_*(sem) atomic_*(scope) hopper.tma.async_atomic_* cdna?.buffer_atomic_*": (
            "It takes one kind of atomic, with a type and an option that suit."
        ),
        "blackwell.min2 blackwell.max2": "It takes a minimum or a maximum of 16-bit floats on Blackwell.",
        "blackwell.TensorMemoryScalesLayout cdna4.mfma_scaled cdna4.get_mfma_scale_layout "
        "cdna?.scaled_upcast hopper.warpgroup_mma(max_num_imprecise_acc) full_like(dtype)": (
            "It takes a product of 8-bit floats on its card."
        ),
        "cdna4.compute_efficient_padded_shared_layout": "It takes a product of narrow types on `gfx950`.",
        "cdna4.async_copy.*_load_to_shared cdna4.async_copy.*(mask) cdna4.async_copy.*(other)": (
            "It takes a copy of 32-bit elements on `gfx950`."
        ),
    },
)
