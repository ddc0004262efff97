"""Pickles a job without its large tensors, which many jobs share and so should travel once."""

import hashlib
import io
import pickle
from collections.abc import Mapping

from torch import Tensor

from uqbench.runner.work import Work

LARGE = 1_000_000  # bytes


class Packer:
    def __init__(self) -> None:
        self._digests: dict[int, tuple[Tensor, str]] = {}
        """Tensors and their digests by `id`. Holding a tensor keeps its `id` from being reused."""

    def pack(self, work: Work) -> tuple[bytes, dict[str, Tensor]]:
        """Return the pickled work, and the large tensors that the pickle omits, by digest."""
        stream, tensors, digest = io.BytesIO(), {}, self._digest

        class Pickler(pickle.Pickler):
            def persistent_id(self, value: object) -> str | None:
                if not isinstance(value, Tensor) or value.untyped_storage().nbytes() < LARGE:
                    return None
                # A slice would otherwise take all of its storage along.
                is_whole = value.nbytes == value.untyped_storage().nbytes()
                tensors[name := digest(value)] = value if is_whole else value.clone()
                return name

        Pickler(stream).dump(work)
        return stream.getvalue(), tensors

    def _digest(self, tensor: Tensor) -> str:
        if id(tensor) not in self._digests:
            digest = hashlib.sha256(f"{tensor.dtype}{tensor.shape}{tensor.stride()}".encode())
            digest.update(tensor.contiguous().numpy().data)
            self._digests[id(tensor)] = tensor, digest.hexdigest()[:32]
        return self._digests[id(tensor)][1]


def unpack(pickled: bytes, tensors: Mapping[str, bytes]) -> Work:
    """Unpickle work. `tensors` holds the pickles of the tensors that `pack` omitted."""

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, digest: str) -> object:
            return pickle.loads(tensors[digest])

    work: Work = Unpickler(io.BytesIO(pickled)).load()
    return work
