"""Queries the state of `torch.func` and forward-mode AD, for which torch has no public API."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor
from torch._functorch.pyfunctorch import temporarily_clear_interpreter_stack
from torch.autograd import forward_ad


@contextmanager
def outside_transforms() -> Iterator[None]:
    """Inside the block, tensors are made as if no transform were running."""
    with temporarily_clear_interpreter_stack():
        yield


def value_of(tensor: Tensor) -> Tensor | None:
    """The tensor without what any transform has wrapped around it. Under `vmap` there is none."""
    while torch._C._functorch.is_functorch_wrapped_tensor(tensor):
        if torch._C._functorch.is_batchedtensor(tensor):
            return None
        tensor = torch._C._functorch.get_unwrapped(tensor)
    return tensor


def has_tangent(tensor: Tensor) -> bool:
    return forward_ad.unpack_dual(tensor).tangent is not None


def is_differentiated(tensor: Tensor) -> bool:
    """Whether a derivative with respect to the tensor is being taken, in either direction."""
    while torch._C._functorch.is_batchedtensor(tensor):  # `vmap` hides that
        tensor = torch._C._functorch.get_unwrapped(tensor)
    return (tensor.requires_grad and torch.is_grad_enabled()) or has_tangent(tensor)


def is_plain_cpu_float32(*tensors: Tensor) -> bool:
    """Whether code outside torch may compute on these: nothing transforms or watches their use."""
    return (
        not torch.compiler.is_compiling()
        and not torch._C._are_functorch_transforms_active()
        and not torch._C._len_torch_dispatch_stack()
        and not torch._C._is_tracing()
        and not torch.is_autocast_enabled("cpu")
        and all(
            type(tensor) in (Tensor, torch.nn.Parameter)
            and tensor.is_cpu
            and tensor.dtype == torch.float32
            and tensor.numel()
            and torch._C._has_storage(tensor)  # which a batch of gradients lacks
            and not has_tangent(tensor)
            for tensor in tensors
        )
    )
