"""Recognise how TIR gives hints, binds threads, waits, calls functions and checks its runtime."""

from .nodes import KERNEL_LAUNCHES, WARP, Node, kind, operator

# A value of TIR's ForKind.
_THREAD_BINDING = 4
# The first words of the attributes and the calls that change no value.
_HINT_ATTRIBUTES = (
    "compute_scope",
    "device_id",
    "device_scope",
    "device_type",
    "lexical_alloc_scope",
    "pragma_",
    "reduce_scope",
    "storage_alignment",
    "target",
    "threadblock_swizzle_pattern",
    "tl.assume",
    "tl.min_blocks_per_sm",
    "volatile_scope",
    "warp_specialize",
)
_HINT_CALLS = (
    "__tvm_cuda_stream_",
    "__tvm_set_device",
    "assume",
    "tl.annotate_",
    "tl.device_assert",
    "tl.no_set_max_nreg",
    # They order this kernel against others, of which a case has none.
    "tl.pdl_",
    "tl.prefetch_l",
    "tl.prefetchu_l",
    "tl.set_max_nreg",
)


def is_hint(node: Node) -> bool:
    """Tell whether an attribute or a call only gives a hint, or marks a region."""
    if kind(node) == "AttrStmt":
        return str(node.attr_key).startswith(_HINT_ATTRIBUTES)
    callee = callee_of(node)
    return (callee[0] if callee and operator(node) else operator(node)).startswith(_HINT_CALLS)


def thread_tag(node: Node) -> str:
    bound = kind(node) == "For" and node.kind == _THREAD_BINDING
    return str(node.thread_binding.thread_tag) if bound else ""


def binds_thread(node: Node) -> bool:
    return kind(node) == "Bind" and operator(node.value) == "tl.launch_thread_idx"


def step_of(loop: Node) -> Node:
    return 1 if loop.step is None else loop.step


def waits_for_block(call: Node, threads: int | None) -> bool:
    """Tell whether a call is a barrier for the whole block. `threads` counts those that surely reach it."""
    name = operator(call)
    arguments = [getattr(argument, "value", None) for argument in call.args] if name else []
    if name == "tvm_storage_sync":
        # TVMScript gives its defaults. Any other arguments name a barrier, and count its threads.
        scope, *rest = arguments
        return scope in ("shared", "shared.dyn") and (rest in ([], [False, -1]) or rest[1:] == [threads or 0])
    return name.startswith("tl.syncthreads_") or (
        name == "tl.sync_warp" and not arguments and threads == WARP
    )


def checks_assumption(assertion: Node) -> bool:
    """Tell whether an assertion only checks a hint: a `T.assume`, or one that TileLang's writer gives."""
    return any(str(part.value).startswith(("Assume: ", "false hint")) for part in assertion.message_parts)


def checks_workspace(branch: Node) -> bool:
    """Tell whether a branch only raises the runtime's error if taking or freeing a workspace fails."""
    then = branch.then_case
    throws = kind(then) == "Evaluate" and operator(then.value) == "tvm_throw_last_error"
    return throws and branch.else_case is None


def callee_of(call: Node) -> tuple[str, list[Node]] | None:
    """Give the name and the arguments of a function that is launched or called."""
    if operator(call) in (*KERNEL_LAUNCHES, "call_extern"):
        return str(call.args[0].value), list(call.args)[1:]
    is_own = kind(call) == "Call" and kind(call.op) == "GlobalVar"
    return (str(call.op.name_hint), list(call.args)) if is_own else None


def before_success(body: Node) -> list[Node] | None:
    """Give the statements of a function that ends by returning 0, as a kernel for the CPU does."""
    *statements, last = body.seq if kind(body) == "SeqStmt" else [body]
    returns = kind(last) == "Evaluate" and operator(last.value) == "ret"
    return statements if returns and getattr(last.value.args[0], "value", None) == 0 else None
