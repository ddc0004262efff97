"""Reads a torch `Dataset` or `DataLoader` into two tensors, once."""

from collections.abc import Callable, Iterator, Sized
from itertools import chain, islice
from typing import Any, TypeGuard

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.utils.data import BatchSampler, DataLoader, Dataset, IterableDataset, default_collate

from uqbench.errors import InputError

TorchData = Dataset[Any] | DataLoader[Any]
Pair = tuple[Tensor, Tensor]
MAX_BYTES = 2_000_000_000
_BATCH_SIZE = 64
_CHECKED_ROWS = 512  # read twice; enough to notice a transform that changes one row in a hundred


def is_torch_data(value: object) -> TypeGuard[TorchData]:
    return isinstance(value, Dataset | DataLoader)


def read_torch_data(source: TorchData, name: str) -> Pair:
    """Read all inputs and targets. A loader's rows are read in data-set order, unshuffled.

    Args:
        name: The user's name for the source, which error messages use.
    """
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        read, count = _reader(source, name)
        parts: list[Pair] = []
        rows = size = 0
        for x, y in read():
            if parts and (x.shape[1:], y.shape[1:]) != (
                parts[0][0].shape[1:],
                parts[0][1].shape[1:],
            ):
                raise _ragged(name)
            parts.append((x, y))
            rows, size = rows + len(x), size + x.nbytes + y.nbytes
            if size * max(count / rows, 1) > MAX_BYTES:
                raise InputError(
                    f"{name} holds more than the limit of {MAX_BYTES / 1e9:g} GB; pass a Subset, "
                    "smaller images, or images as uint8"
                )
        if not parts:
            raise InputError(f"{name} holds no rows")
        # An iterator that can be read only once gives nothing here.
        again = islice(read(), max(_CHECKED_ROWS // len(parts[0][0]), 1))
        if not all(map(_same, parts, again)):
            raise InputError(
                f"{name} returns different values on a second read, but uqbench loads it into "
                "memory only once; remove any random transform from it, and pass the transform "
                "as Task(augment=...) or fit(augment=...)"
            )
    return torch.cat([x for x, _ in parts]), torch.cat([y for _, y in parts])


def _reader(source: TorchData, name: str) -> tuple[Callable[[], Iterator[Pair]], int]:
    """A function that reads the source in batches, and its number of rows, or 0 if unknown."""
    loader = source if isinstance(source, DataLoader) else None
    dataset = source.dataset if isinstance(source, DataLoader) else source
    is_stream = isinstance(dataset, IterableDataset)
    if not is_stream and loader is None and not isinstance(dataset, Sized):
        raise InputError(f"{name} needs a length; give its class a __len__")
    indices = None
    if loader is not None and not is_stream and (indices := _indices(loader)) != _indices(loader):
        raise InputError(
            f"the sampler of {name} selects different rows on each pass, but uqbench loads the "
            "rows only once; pass the underlying data set, or a Subset"
        )
    is_batched = loader is not None and loader.batch_sampler is None  # its items are batches
    collate = default_collate if loader is None else loader.collate_fn
    size = None if is_batched else getattr(loader, "batch_size", None) or _BATCH_SIZE

    def batch(items: Any) -> Pair:
        if collate is not default_collate:
            return _pair(collate(items), name)
        try:
            return _pair(default_collate([_pair(item, name) for item in items]), name)
        except RuntimeError:
            raise _ragged(name) from None

    in_order = DataLoader(dataset, size, sampler=indices, collate_fn=batch)
    count = 0 if is_stream or is_batched else len(in_order.sampler)  # type: ignore[arg-type]
    return lambda: iter(in_order), count


def _indices(loader: DataLoader[Any]) -> list[Any]:
    """The indices that the loader samples, including those that `drop_last` would drop."""
    batches = loader.batch_sampler
    if isinstance(batches, BatchSampler):
        return sorted(batches.sampler)
    return sorted(loader.sampler if batches is None else chain.from_iterable(batches))


def _pair(item: Any, name: str) -> Pair:
    if not isinstance(item, tuple | list) or len(item) != 2:
        found = f"{len(item)} values" if isinstance(item, tuple | list) else type(item).__name__
        raise InputError(f"{name} must give pairs of an input and a target, not {found}")
    return _tensor(item[0], name), _tensor(item[1], name)


def _tensor(value: Any, name: str) -> Tensor:
    if isinstance(value, Image.Image):
        is_plain = value.mode in ("L", "RGB")
        value = np.atleast_3d(np.array(value if is_plain else value.convert("RGB")))
        value = value.transpose(2, 0, 1)
    try:
        if isinstance(value, Tensor):  # a copy, in case the data set reuses its buffer
            return value.detach().as_subclass(Tensor).to("cpu", copy=True)
        return torch.from_numpy(np.array(value))
    except (TypeError, ValueError):
        raise InputError(
            f"{name} must give tensors, arrays, numbers or images, not {type(value).__name__}"
        ) from None


def _ragged(name: str) -> InputError:
    return InputError(f"the rows of {name} differ in shape; resize or pad them in its transform")


def _same(first: Pair, second: Pair) -> bool:
    pairs = zip(first, second, strict=True)
    return all(torch.equal(a.nan_to_num(), b.nan_to_num()) for a, b in pairs)
