"""A stand-in accelerator. It computes on the CPU, under the rules of a real one.

Its tensors do not mix with the CPU's, it has random numbers of its own, and like Apple's it has no
float64. It rests on an experimental part of torch and cannot be undone, so give it a process.
"""

from collections import Counter

import torch
from torch.utils import backend_registration
from torch.utils._mode_utils import no_dispatch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

NAME = "standin"
COUNTS = Counter()
"""The `kernels` that a GPU would have launched, and the `waits` of the host for it."""

_aten, _generator = torch.ops.aten, torch.Generator()
_INDEXING = {
    *(_aten.index.Tensor, _aten.index_put.default),
    *(_aten.index_put_.default, _aten._index_put_impl_.default),
}


class _Backend(backend_registration._DummyBackendModule):
    def manual_seed_all(self, seed):
        _generator.manual_seed(seed ^ 1)

    def get_rng_state(self, device=0):
        return _generator.get_state()

    def set_rng_state(self, state, device=0):
        _generator.set_state(state)


backend_registration._setup_privateuseone_for_python_backend(NAME, _Backend())
torch._C._set_only_lift_cpu_tensors(True)
torch.autograd.set_multithreading_enabled(False)


class OnDevice(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, values):
        if values.dtype == torch.float64:
            raise TypeError("the device has no float64")
        layout = {"strides": values.stride(), "storage_offset": values.storage_offset()}
        tensor = torch.Tensor._make_wrapper_subclass(
            cls, values.shape, dtype=values.dtype, device=torch.device(NAME, 0), **layout
        )
        tensor.on_host = values
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operator, types, args=(), kwargs=None):
        return _run(operator, args, kwargs or {})

    def tolist(self):
        COUNTS["waits"] += 1
        return self.on_host.tolist()

    def __repr__(self):
        return f"OnDevice({self.on_host})"


class StandIn(TorchDispatchMode):
    """Inside this block, tensors can be made on the device and moved to it."""

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        return _run(operator, args, kwargs or {})


def _run(operator, args, kwargs):
    tensors = [one for one in tree_leaves((args, kwargs)) if isinstance(one, torch.Tensor)]
    wrappers = {id(one.on_host): one for one in tensors if isinstance(one, OnDevice)}
    asked = kwargs.get("device")
    ends_there = bool(wrappers) if asked is None else torch.device(asked).type == NAME
    if not wrappers and not ends_there:
        return operator(*args, **kwargs)
    _enforce_rules(operator, args, kwargs, tensors)
    _count(operator, args, kwargs, tensors, ends_there)
    result = _on_host(operator, args, kwargs | ({} if asked is None else {"device": "cpu"}))

    if torch.Tag.inplace_view in operator.tags:
        with no_dispatch():
            _aten.as_strided_(args[0], result.shape, result.stride(), result.storage_offset())
    if operator is _aten.copy_.default or torch.Tag.inplace_view in operator.tags:
        return args[0]

    def wrapped(value):
        if not isinstance(value, torch.Tensor) or not ends_there:
            return value
        in_place = operator._schema.is_mutable and id(value) in wrappers
        return wrappers[id(value)] if in_place else OnDevice(value)

    return tree_map(wrapped, result)


def _enforce_rules(operator, args, kwargs, tensors):
    if kwargs.get("generator") is not None:
        raise RuntimeError("a CPU's generator cannot fill a tensor on the device")
    if operator in _INDEXING:
        if not isinstance(args[0], OnDevice):
            raise RuntimeError("indices must be on the CPU or with the tensor that they index")
    elif operator is not _aten.copy_.default:
        places = {
            isinstance(one, OnDevice) for one in tensors if one.ndim or one.device.type == NAME
        }
        if len(places) > 1:
            raise RuntimeError(f"{operator} got tensors on both the device and the CPU")


def _count(operator, args, kwargs, tensors, ends_there):
    from_host = any(one.ndim and not isinstance(one, OnDevice) for one in tensors)
    if operator is _aten.copy_.default:
        kwargs = {"non_blocking": args[2:] == (True,)}
    if operator in _INDEXING:
        reads_values = any(index is not None and index.dtype == torch.bool for index in args[1])
    else:
        tags = {torch.Tag.dynamic_output_shape, torch.Tag.data_dependent_output}
        reads_values = tags & {*operator.tags}
    if reads_values or not ends_there or (from_host and not kwargs.get("non_blocking")):
        COUNTS["waits"] += 1
    elif not (operator.is_view or "empty" in str(operator) or "_unsafe_view" in str(operator)):
        COUNTS["kernels"] += 1


def _on_host(operator, args, kwargs):
    args, kwargs = tree_map(lambda v: v.on_host if isinstance(v, OnDevice) else v, (args, kwargs))
    if torch.Tag.nondeterministic_seeded not in operator.tags:
        return operator(*args, **kwargs)
    hosts = torch.get_rng_state()
    torch.set_rng_state(_generator.get_state())
    try:
        return operator(*args, **kwargs)
    finally:
        _generator.set_state(torch.get_rng_state())
        torch.set_rng_state(hosts)
