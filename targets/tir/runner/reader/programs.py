"""Read whole functions and modules, and join host and device code back into one kernel."""

from collections.abc import Sequence
from typing import Any

from .expressions import Meaning
from .lines import Names, Storage, Value, indented
from .memory import Pointer
from .nodes import Node, UnreadableError, kind, variable_of
from .sizes import Parameter, symbols_of
from .statements import Statements

# Values of TVM's CallingConv.
_PACKED, _KERNEL = 1, 2


class StageReader:
    """Reads the stages of one compilation, which starts from the PrimFunc `source`.

    Each of `parameters` holds the fields of a `Parameter`.
    """

    def __init__(self, parameters: Sequence[Sequence[Any]], source: Node, *, for_cuda: bool) -> None:
        self._parameters, self._for_cuda = [Parameter(*fields) for fields in parameters], for_cuda
        self._symbols = symbols_of(source, self._parameters)
        buffers = getattr(source, "buffer_map", {})
        self._tir_names = [str((variable_of(buffers[p]) if p in buffers else p).name) for p in source.params]
        # Set it while a negative constant index counts from the end.
        self.counts_from_end = False
        self._hosts: list[Node] = []
        self._kernels: dict[str, Node] = {}

    def see(self, program: Node) -> tuple[list[Node], dict[str, Node]]:
        """Remember the host and device functions, which later passes get one without the other.

        It costs little, so call it after every pass that is not read.
        """
        if kind(program) == "PrimFunc":
            return [program], {}
        functions = {str(name.name_hint): function for name, function in program.functions.items()}
        kernels = {name: function for name, function in functions.items() if _is_kernel(function)}
        # No caller from outside can reach these, so they are read where they are called.
        private = {name: f for name, f in functions.items() if _attribute(f, "global_symbol") is None}
        hosts = [function for name, function in functions.items() if name not in kernels | private]
        self._kernels |= kernels | private
        if kernels:
            self._hosts += hosts
        return hosts, kernels

    def read(self, program: Node, *, synchronized: bool = False) -> str:
        """The text of a PrimFunc or an IRModule. It is `synchronized` once its barriers are placed."""
        hosts, kernels = self.see(program)
        if len(hosts) > 1 or not (hosts or (kernels and self._hosts)):
            raise UnreadableError("it has no single entry function")
        signature = ", ".join(
            f"{name}: {dtype}{'' if shape is None else list(shape)}"
            for name, dtype, shape, _ in self._parameters
        )
        try:
            body = self._body((hosts or self._hosts)[-1], set(kernels), synchronized)
        except RecursionError:
            raise UnreadableError("it nests too deeply") from None
        level = "synchronized" if synchronized else "lowered"
        return "\n".join([f'level = "{level}"', "", "", f"def kernel({signature}):", *body, ""])

    def _body(self, host: Node, kernels: set[str], synchronized: bool) -> list[str]:
        names = Names(parameter.name for parameter in self._parameters)
        reader = Statements(
            names, self._symbols, self._kernels, synchronized=synchronized, for_cuda=self._for_cuda
        )
        reader.counts_from_end = self.counts_from_end
        arguments = list(map(_argument, self._parameters))
        if _attribute(host, "calling_conv") == _PACKED:
            body = _computation(host.body)
            if body is None or len(set(self._tir_names)) < len(arguments):
                raise UnreadableError("its computation cannot be told from the unpacking of its arguments")
            reader.by_name = dict(zip(self._tir_names, arguments, strict=True))
        else:
            body = host.body
            reader.bind_parameters(host, arguments)
        lines = reader.lines(body)
        if not kernels <= reader.launched:
            raise UnreadableError("one of its kernels is never launched")
        return indented(
            [*(argument.storage for argument in arguments if isinstance(argument, Pointer)), *lines]
        )


def _argument(parameter: Parameter) -> Meaning:
    name, dtype, shape, strides = parameter
    if shape is None:
        return Value(name, dtype)
    return Pointer(Storage(name, dtype, tuple(shape), "param", strides=tuple(strides) if strides else None))


def _attribute(function: Node, key: str) -> Node:
    value = function.attrs.get(key) if function.attrs else None
    return getattr(value, "value", value)


def _is_kernel(function: Node) -> bool:
    return _attribute(function, "calling_conv") == _KERNEL or bool(
        _attribute(function, "tirx.is_global_func")
    )


def _computation(node: Node) -> Node | None:
    """The part of a packed function that follows the checks of its arguments."""
    match kind(node):
        case "AttrStmt":
            return node if node.attr_key == "compute_scope" else _computation(node.body)
        case "SeqStmt":
            return next((found for found in map(_computation, node.seq) if found is not None), None)
    return None
