"""`triton.language`, as Triton 3.9.0 has it."""

from benchmarks.language.language import Language

LANGUAGE = Language(
    modules={"triton.language": "", "triton.language.math": "math."},
    option_classes=("triton.backends.nvidia.compiler:CUDAOptions", "triton.backends.amd.compiler:HIPOptions"),
    methods={"to": "cast", "T": "trans"},
    options_of=lambda target, case: ["arch", *target.launch_options(case)],
    inert={
        "device_print static_print": "They only print.",
        "static_assert": "It stops a compilation, or does nothing.",
        "device_assert(msg)": "It is the text that a failed assertion prints.",
        "expect_zero": "It gives back its argument, except under the sanitizer of floats.",
        "make_block_ptr": "Block pointers have been removed, and it only raises an error.",
        "softmax(keep_dims)": "It is deprecated and ignored.",
        "sort(dim) topk(dim) bitonic_merge(dim)": "Only the default, the last axis, is accepted.",
        "dot_scaled(out_dtype)": "Only the default, `float32`, is accepted.",
        "block_type constexpr_type tensor tensor_descriptor void": (
            "They are the front end's classes and types for the values that other functions make."
        ),
        "TRITON_MAX_TENSOR_NUMEL math.T": "One is a limit of the front end, and one a type variable.",
        "backend_name= schedule_hint=": "Neither back end reads it.",
    },
    unwritten={
        "rand* philox* uint_to_uniform_float pair_uniform_to_normal": "A case has no random numbers.",
        "float8e4b15 float8e4b8 float8e5b16": "A case has only the two 8-bit floats of the OCP standard.",
        "cumprod": "A case has no scan of products.",
        "atomic_poll": "No program of a case waits for another.",
        "target_info": "The writer knows the back end, so no kernel asks for it.",
        "dtype pi32_t slice tuple": "Kernels name a type, and use Python's own slices and tuples.",
        "argm??(tie_break_left) m??(return_indices_tie_break_left)": (
            "With `False`, a tie has more than one right answer."
        ),
        "cat(can_reorder)": "It is deprecated, and leaves open an order that a case fixes.",
        "device_assert(mask)": "Only facts about scalars are asserted.",
        "dot(allow_tf32) default_dot_input_precision=": "`input_precision` is written in its place.",
        "max_num_imprecise_acc_default=": "`max_num_imprecise_acc` is written in its place.",
        "dot_scaled(?hs_k_pack)": "It is about `e2m1`, which no tensor of Triton can hold.",
        "dot_scaled(fast_math)": "It is about scales that are NaN, which no case has.",
        "make_tensor_descriptor(padding_option)": "No case pads with NaN.",
        "map_elementwise(pack)": "The function that is mapped takes one element.",
        "pointer_type(address_space)": "Every buffer lies in global memory.",
        "supported_fp8_dtypes= deprecated_fp8_dot_operand_dtypes= allowed_dot_input_precisions= warp_size=": (
            "It describes the hardware, and the back end's own value stays."
        ),
        "launch_cooperative_grid= launch_pdl=": "No program or kernel of a case waits for another.",
        "instrumentation_mode= fpsan_homomorphic_casts=": "The sanitizers need a runtime, or change results.",
        "allow_flush_denorm=": "It changes results, and only on AMD's cards, for which nothing is run.",
        "wgp_cu_mode=": "It is for AMD's RDNA cards, which are not drawn.",
        "extern_libs= ir_override= llvm_fn_attrs= ptx_options=": "It passes a user's own files or flags.",
    },
    seldom={
        "histogram histogram(*)": "It takes an atomic that adds one number at a tile of places.",
        "topk bitonic_merge topk(descending) bitonic_merge(descending) sort(descending)": "Few cases sort.",
        "cat interleave cat(dim)": "It takes a stack of two tiles.",
        "view ravel ravel(can_reorder) reshape(can_reorder)": "It takes a reduction over several axes.",
        "reduce(keep_dims) reduce_or(keep_dims) xor_sum(keep_dims)": "Few cases have a bitwise reduction.",
        "cumsum(dtype) softmax(ieee_rounding) sqrt_rn div_rn": "Its function has several spellings.",
    },
)
