"""`tilelang.language`, as TileLang 0.1.16 has it."""

from collections.abc import Iterator
from contextlib import suppress

from benchmarks.language.language import Language
from tilefuzz.ir.case import Case
from tilefuzz.targets.outside.errors import UnsupportedError
from tilefuzz.targets.tilelang.carriers import CARRIERS
from tilefuzz.targets.tilelang.target import TileLangTarget


def pass_configs(target: TileLangTarget, case: Case) -> Iterator[str]:
    """Yield the keys of a case's pass configuration, and the fields of those that have any."""
    with suppress(UnsupportedError):
        for key, value in target.script(case).pass_configs.items():
            yield from (key, *(value if isinstance(value, dict) else ()))


_INERT = {
    (
        "Any AnyDType CallEffectKind JITFunc KernelLaunchFrame PrimExpr PrimFunc WarpSpecializeFrame "
        "WSInstr TCGEN05DescriptorParams WGMMADescriptorParams void"
    ): ("They are the classes and types of values that a kernel makes in other ways."),
    (
        "block_name_suffix_context func_name func_ret Kernel(name) ClusterKernel(name) *(span) "
        "Assert(error_kind)"
    ): ("They give a name, a place in the source, or a type to what nothing reads."),
    ("print start_profile_intrinsic end_profile_intrinsic"): ("They only print or profile."),
    (
        "is_f8f6f4_family is_float4 is_float4_e2m1_unpacked is_float4_e2m1fn validate_gemm_ab_dtypes "
        "has_let_value"
    ): ("They answer a question in Python, and write nothing into the kernel."),
    (
        "[bi]*16x32 [bi]*16x64 float16x32 float16x64 uint16x32 uint16x64 *int8x64 *int32x32 *32x64 *64x32 "
        "*64x64 tfloat32x16 tfloat32x32 float8_*x64 float8_*fnuzx32 float8_e3m4* float6_*x8 float6_*x16 "
        "float6_*x32 float6_*x64"
    ): ("No code generator has the type: see `PrintType` in src/*/codegen."),
    (
        "call_llvm_intrin call_llvm_pure_intrin llvm_lookup_intrinsic_id vscale get_active_lane_mask "
        "vectorcombine vectorhigh vectorlow"
    ): ("They are for TVM's LLVM back end, without which TileLang's wheel is built."),
    (
        "axis init ignore_loop_partition undef tvm_tuple ProducerLoad tvm_bmma_sync tvm_fill_fragment "
        "tvm_load_matrix_sync tvm_mma_sync tvm_store_matrix_sync"
    ): (
        "They are TVM's, and TileLang lacks the pass or the memory scope that lowers them, so no kernel "
        "with one compiles."
    ),
    ("buffer_var"): ("Every call of it fails in the front end."),
    ("prim_func(func) macro(func)"): ("They are the function that is decorated."),
    (
        "tl.enable_reducer_plan_verbose= tl.enable_vectorize_planner_verbose= "
        "tl.debug_merge_shared_memory_allocations= tl.ast_print_enable= tl.layout_visualization_*= "
        "tl.enable_dump_ir= tl.dump_ir_path= tl.pass_profile*= cuda.kernels_output_dir="
    ): ("They only print, or write files."),
    ("tl.disable_buffer_init_check= tl.disable_out_of_bound_warning= tl.disable_prelower_semantic_check="): (
        "They turn off a warning or a check."
    ),
}
_UNWRITTEN = {
    ("rng_* cast(rbits)"): ("A case has no random numbers."),
    ("float6_e?m?fn float6_*x2 float6_*x4 float4_e2m1_unpacked"): (
        "A case has no 6-bit floats, and packs all its 4-bit ones."
    ),
    ("*gemm_sp *SparseTensorCoreIntrinEmitter ptx_mma_sp ptx_wgmma_sp_*"): ("A case has no sparse products."),
    (
        "*_blockscaled make_blockscaled_gemm_layout ptx_mma_block_scale ptx_tcgen05_mma_blockscaled_ss "
        "tcgen05_cp_warpx4 tcgen05_sf_warp_transpose TensorCoreIntrinEmitterSM120"
    ): ("A case has no products with scales for blocks."),
    ("im2col c2d_im2col"): ("A case has no convolution."),
    (
        "nextafter q_multiply_shift q_multiply_shift_per_axis ieee_*(rounding_mode) round(rounding_mode) "
        "cast(round) cast(sat) ptx_mma(operator)"
    ): ("A case has no such function, rounding or operator."),
    (
        "clc_* cluster_arrive_relaxed tma_load_2sm sync_grid Kernel(cluster_dims) copy_cluster(*) "
        "mbarrier_arrive(cta_id) tma_copy(cluster_mask) tcgen05_*(*_2cta)"
    ): (
        "They are for CUDA blocks that work together. Those of a case are independent, and the emulator "
        "has no clusters."
    ),
    ("activemask tvm_warp_activemask"): (
        "Which lanes are active together is not defined, so they have no one right answer."
    ),
    ("set_max_nreg inc_max_nreg dec_max_nreg WSRole(max_nreg)"): (
        "A right count depends on the registers that `ptxas` gives the kernel."
    ),
    (
        "TCGEN05TensorCoreIntrinEmitter alloc_tcgen05_* compute_umma_descriptor "
        "initialize_tcgen05_descriptor ptx_tcgen05_mma_ss ptx_tcgen05_mma_ts tma_gather4* tma_scatter4"
    ): (
        "The emulator lacks these instructions, so nothing would check a spelling of them. "
        "`T.tcgen05_gemm` uses most of the products' itself."
    ),
    (
        "WGMMATensorCoreIntrinEmitter TensorCoreIntrinEmitterWithLadderTransform compute_gmma_descriptor "
        "ptx_mma_sm70 create_tma_descriptor tma_load ptx_cp_async_bulk create_barriers ptx_wait_barrier "
        "ptx_init_barrier_thread_count ptx_fence_barrier_init"
    ): (
        "They are what `T.gemm`, `T.copy` and `T.alloc_barrier` are lowered with, or once were. No "
        "spelling calls them itself."
    ),
    (
        "anylist_* call_*packed* tvm_call_* tvm_stack_* tvm_struct_* tvm_throw_last_error TVMBackend* "
        "lookup_param call_kernel ret CUDASourceCodeKernel *Kernel(prelude) empty"
    ): ("They are for host code or foreign source, and a case is one launch on tensors that the caller has."),
    ("annotate_compile_flags annotate_pass_configs target prim_func(eager_jit)"): (
        "The target and the switches are given to the compiler, and not in the function."
    ),
    ("CommReducer Reduce index_map get_let_value"): (
        "They build or inspect nodes for which no spelling has a use."
    ),
    (
        "*(is_size_var) *(elem_offset) *(align) *(offset_factor) *(buffer_type) *(axis_separators) "
        "*Tensor(data) *Tensor(scope) Buffer(data) buffer(data) *_buffer(data) *Buffer(scope) buffer(scope) "
        "match_buffer(scope) *[a-z]Buffer(strides) *c_buffer(strides) decl_buffer(strides) view(strides) "
        "alloc_fragment(scope) alloc_global(scope) alloc_local(scope) alloc_var(scope) *(storage_scope) "
        "handle(dtype) ptr(dtype) const(dtype) dynamic(dtype) env_thread(dtype) alloc_*desc*(dtype) bind(*) "
        "sblock(no_realize)"
    ): ("Buffers and variables are declared with the defaults of these."),
    ("*(predicate) *(pred)"): ("A guard is always written as a branch."),
    (
        "finalize_reducer(batch) reduce(batch) reducer_init(init) Persistent(num_stages) "
        "use_swizzle(enable) WSSync(stage) gemm(mbar) tcgen05_*(transpose_A) tcgen05_*(policy) "
        "async_copy(coalesced_width) async_copy(loop_layout) tma_copy(leader_scope_threads) "
        "tma_copy(eviction_policy) prefetch_l2(eviction_policy) *Fragment(forward_*_*) Fragment(replicate) "
        "PartialFragment(combine) make_mma_swizzle_layout(is_smooth) get_swizzle_layout(swizzle_bytes)"
    ): ("No spelling has this variant of the operation."),
    (
        "get_*(dim) get_*(warp_size) get_warp_group_idx(warps_per_group) get_ldmatrix_offset(dtype) "
        "match_*_sync(mask) sync_warp(mask) access_ptr(offset) access_ptr(ignore_last_ndim) __ldg(index) "
        "bfloat16x[148]*(expr) parallel(stop) thread_binding(stop) warpgroup_fence_operand(offset) "
        "warpgroup_fence_operand(dtype) TensorCoreIntrinEmitter(a_transposed) "
        "TensorCoreIntrinEmitter(reduce_k) TensorCoreIntrinEmitter(num_elems_per_byte) "
        "TensorCoreIntrinEmitter(is_m_first) TensorCoreIntrinEmitter(thread_var)"
    ): ("Where the function is written, the default is the right value."),
    ("tl.enable_fast_math= tl.cuda_compiler= tl.device_compile_flags= tl.ptxas_register_usage_level="): (
        "They are for TileLang's own call of nvcc, and tilefuzz compiles the CUDA itself."
    ),
    ("tl.disable_thread_storage_sync= tirx.noalias= tirx.add_lower_pass="): (
        "They change what a kernel means."
    ),
    ("tl.enable_auto_schedule="): ("It is for the Ascend back end."),
    ("tirx.disable_storage_rewrite="): ("Only blame sets it."),
    (
        "tl.cpu_parallel_min_trip= tirx.Simplify= tirx.disable_cse_tir= tir.enable_equiv_terms_in_cse_tir= "
        "tirx.enable_debug="
    ): ("No option sets them."),
}
_SELDOM = {
    " ".join(name for carriers in CARRIERS.values() for name in carriers): (
        "It is one of over a hundred values of the option `carrier`, and needs a temporary whose size is "
        "a multiple of its own."
    ),
    (
        "__cos __exp10 __log* __sin __tan atan2 asinh fabs nearbyint ieee_f* fast_rcp cdiv clamp_symmetric "
        "infinity max_value reduce_abs* reduce_bit* transpose any_of Or continue_loop loop_break likely "
        "tvm_thread_invariant"
    ): ("It needs a rare function, constant or statement, most often under one spelling."),
    ("all_sync any_sync ballot* match_a??_sync shfl_* tvm_warp_shuffle* warp_reduce_*"): (
        "Few cases have operations of a warp."
    ),
    (
        "abs2 add2 fma2 m[aiu][lnx]2 sub2 atomic_addx? ld[gs]*[2468] st[gs]*[2468] Broadcast Shuffle "
        "ptx_cp_async ptx_cp_async_barrier ptx_commit_group"
    ): ("It needs a loop of one statement with aligned accesses, under one value of `vectors`."),
    (
        "tma_copy tma_store_* cp_async_barrier_noinc barrier_* mbarrier_*[ex] named_barrier_arrive "
        "ptx_arrive_barrier ptx_arrive_barrier_expect_tx sync_warp syncthreads_* __ffs __fns shuffle_elect "
        "async_copy cluster_arrive cluster_sync cluster_wait alloc_cluster_barrier "
        "ptx_arrive_cluster_barrier thread_return ws WarpSpecialize get_lane_idx get_warp_*[cx] address_of "
        "handle_add_byte_offset allocate buffer_decl sblock_attr get_swizzle_layout "
        "annotate_ws_pipeline_depth"
    ): ("It needs two spellings at once, or one spelling and a certain count of threads."),
    (
        "wgmma_gemm wgmma_mma wait_wgmma warpgroup_* ptx_wgmma_?s *_wgmma_desc* alloc_descriptor "
        "increase_descriptor_offset dp4a *_tmem tcgen05_gemm tcgen05_mma tcgen05_mma_arrive "
        "tcgen05_*_thread_sync"
    ): ("It needs a product of certain types outside a pipeline, on one architecture."),
    ("*(annotations)"): ("Only pipelines and schedules of warps pass annotations."),
    (
        "*(clear) reduce_*(batch) *(return_prev) *(nan_propagate) *(reverse) *(dim) *(mask) *(width) "
        "*(memory_order) *(strides) *(stop) *(step) Unroll(*) atomic_add(use_tma) copy(loop_layout) "
        "tma_copy(barrier) wgmma_*(*) tl.disable_wgmma="
    ): ("It needs a rare form of the operation."),
}
LANGUAGE = Language(
    modules={"tilelang.language": ""},
    option_classes=("tilelang.transform.pass_config:PassConfigKey",),
    options_of=pass_configs,
    inert=_INERT,
    unwritten=_UNWRITTEN,
    seldom=_SELDOM,
)
