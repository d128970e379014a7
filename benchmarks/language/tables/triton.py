"""`triton.language`, as Triton 3.9.0 has it."""

from benchmarks.language.language import Language

LANGUAGE = Language(
    modules={"triton.language": "", "triton.language.math": "math."},
    option_classes=("triton.backends.nvidia.compiler:CUDAOptions", "triton.backends.amd.compiler:HIPOptions"),
    methods={"to": "cast", "T": "trans"},
    options_of=lambda target, case: ["arch", *target.launch_options(case)],
    inert={
        "device_print static_print": "They only print.",
        "block_type constexpr_type dtype pointer_type slice tensor tensor_descriptor tuple void": (
            "They are the front end's classes and types for values that a kernel makes in other ways."
        ),
    },
    unwritten={
        "rand* philox* uint_to_uniform_float pair_uniform_to_normal": "A case has no random numbers.",
    },
)
