"""Recognise the statements with which TIR binds threads, waits, calls functions and checks its runtime."""

from .nodes import KERNEL_LAUNCHES, Node, kind, operator

# A value of TIR's ForKind.
_THREAD_BINDING = 4


def thread_tag(node: Node) -> str:
    bound = kind(node) == "For" and node.kind == _THREAD_BINDING
    return str(node.thread_binding.thread_tag) if bound else ""


def binds_thread(node: Node) -> bool:
    return kind(node) == "Bind" and operator(node.value) == "tl.launch_thread_idx"


def step_of(loop: Node) -> Node:
    return 1 if loop.step is None else loop.step


def waits_for_block(call: Node) -> bool:
    """Tell whether a barrier is for the whole block.

    With other arguments than TVMScript's defaults, it is a named barrier for some of the threads.
    """
    scope, *rest = (getattr(argument, "value", None) for argument in call.args)
    return scope in ("shared", "shared.dyn") and rest in ([], [False, -1])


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
