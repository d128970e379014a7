"""Make torch give a CPU tensor wherever a CUDA tensor is asked for.

The functions are replaced, since a torch function mode holds neither in other threads nor in `backward`.
"""

import weakref
from collections.abc import Callable
from functools import partial, wraps
from typing import Any

import torch
import torch.utils._device

from . import torch_cuda
from .storages import Storage, remember

CPU = torch.device("cpu")
# Torch's own list of those that take a device leaves these out.
_FURTHER_FACTORIES = (
    *("empty_like", "full_like", "ones_like", "zeros_like", "rand_like", "randn_like", "randint_like"),
    *("normal", "from_dlpack"),
)
_FACTORY_METHODS = ("new_empty", "new_empty_strided", "new_full", "new_ones", "new_tensor", "new_zeros")
_COPYING_METHODS = ("clone", "contiguous", "half", "bfloat16", "float", "double", "int", "long")
_to, _data_ptr = torch.Tensor.to, torch.Tensor.data_ptr
# The storages that were asked for on the GPU, which `cuda()` has no reason to copy.
_on_gpu: "weakref.WeakSet[Any]" = weakref.WeakSet()


def means_cuda(device: Any) -> bool:
    return type(device) is int or (isinstance(device, str | torch.device) and str(device).startswith("cuda"))


def has_storage(tensor: Any) -> bool:
    if torch.compiler.is_compiling() or tensor.layout != torch.strided:
        return False
    return not torch._C._functorch.is_functorch_wrapped_tensor(tensor)


def is_on_gpu(tensor: Any) -> bool:
    return has_storage(tensor) and tensor.untyped_storage() in _on_gpu


def placed_on_gpu(tensor: Any) -> Any:
    if has_storage(tensor):
        _on_gpu.add(tensor.untyped_storage())
    return tensor


def beside(source: Any, made: Any) -> Any:
    """A tensor that is made from one on the GPU is there too."""
    return placed_on_gpu(made) if isinstance(source, torch.Tensor) and is_on_gpu(source) else made


def on_cpu(factory: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(factory)
    def make(*arguments: Any, **keywords: Any) -> Any:
        keywords.pop("pin_memory", None)
        if not means_cuda(keywords.get("device")):
            made = factory(*arguments, **keywords)
            inherits = (
                factory.__name__.endswith("_like") or factory.__name__ in _FACTORY_METHODS + _COPYING_METHODS
            )
            return beside(arguments[0], made) if inherits and arguments and "device" not in keywords else made
        made = factory(*arguments, **keywords | {"device": CPU})
        return (
            cuda(made) if factory.__name__ in ("as_tensor", "asarray", "from_dlpack") else placed_on_gpu(made)
        )

    # TorchScript knows its built-in functions by their identity.
    if operator := torch.jit._builtins._find_builtin(factory):
        torch.jit._builtins._register_builtin(make, operator)
    return make


def to(tensor: Any, *arguments: Any, **keywords: Any) -> Any:
    """A move between the host and the GPU is a copy, and programs keep their inputs by it."""
    device = arguments[0] if arguments else keywords.get("device")
    # A `torch.device` of the CPU may well be another tensor's, and so mean the GPU.
    to_host = isinstance(device, str) and device == "cpu"
    if not means_cuda(device) and not to_host:
        return beside(tensor, _to(tensor, *arguments, **keywords))
    keywords.pop("device", None)
    moved = _to(tensor, CPU, *arguments[1:], **keywords)
    if moved is tensor and (to_host or not is_on_gpu(tensor)):
        moved = tensor.clone()
    return moved if to_host else placed_on_gpu(moved)


def cuda(tensor: Any, device: Any = None, non_blocking: bool = False, **keywords: Any) -> Any:
    return to(tensor, "cuda", **keywords)


def cpu(tensor: Any, **keywords: Any) -> Any:
    return to(tensor, "cpu", **keywords)


def data_ptr(tensor: Any) -> int:
    """Whoever takes a tensor's address may hand it to a kernel."""
    address: int = _data_ptr(tensor)
    remember(tensor.untyped_storage(), partial(locate, str(tensor.dtype).removeprefix("torch.")))
    return address


def locate(dtype: str, storage: Any) -> Storage:
    return Storage(storage.data_ptr(), storage.nbytes(), dtype)


def adapt_generators() -> None:
    original = torch.Generator

    class AnyGenerator(type):
        def __instancecheck__(cls, instance: Any) -> bool:
            return isinstance(instance, original)

        def __call__(cls, device: Any = CPU) -> Any:
            return original(CPU if means_cuda(device) else device)

    torch.Generator = AnyGenerator("Generator", (), {"__module__": "torch"})


def adapt_default_device() -> None:
    context = torch.utils._device.DeviceContext
    start = context.__init__
    context.__init__ = lambda self, device: start(self, CPU if means_cuda(device) else device)


def adapt_autocast() -> None:
    start = torch.autocast.__init__

    def start_on_cpu(self: Any, device_type: str, dtype: Any = None, *rest: Any, **keywords: Any) -> None:
        if means_cuda(device_type):
            device_type, dtype = "cpu", dtype or torch.float16
        start(self, device_type, dtype, *rest, **keywords)

    torch.autocast.__init__ = start_on_cpu


def install() -> None:
    factories = {factory.__name__ for factory in torch.utils._device._device_constructors()}
    for name in factories.union(_FURTHER_FACTORIES) & set(vars(torch)):
        setattr(torch, name, on_cpu(getattr(torch, name)))
    for name in _FACTORY_METHODS + _COPYING_METHODS:
        setattr(torch.Tensor, name, on_cpu(getattr(torch.Tensor, name)))
    for method in (to, cuda, cpu, data_ptr):
        setattr(torch.Tensor, method.__name__, method)
    torch.Tensor.pin_memory = lambda tensor, device=None: tensor.clone()
    torch.Tensor.record_stream = lambda tensor, stream: None
    torch.Tensor.is_cuda = property(lambda tensor: tensor.is_cpu)
    # Torch asks the lowest priority first where a saved storage goes, and its own for CUDA is 20.
    torch.serialization.register_package(
        0, lambda _: None, lambda data, place: data if means_cuda(place) else None
    )
    adapt_generators()
    adapt_default_device()
    adapt_autocast()
    torch_cuda.install()
