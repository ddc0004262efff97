"""BatchNorm statistics for each draw, measured on a fixed sample of the training inputs."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import lru_cache

import torch
from torch import Tensor

from uqbench.backends.passes import Statistics
from uqbench.backends.surrogate import Surrogate
from uqbench.backends.transforms import outside_transforms, value_of
from uqbench.memory import release_freed_memory

MOST_ROWS, FEWEST_ROWS = 512, 32
_MOST_VALUES = 2_000_000  # large images get fewer rows
_REMEMBERED_DRAWS = 2048
_HASHED_AT_ONCE = 2**22


class InputSample:
    """The sample or its surrogate, and the statistics of the draws that were last measured."""

    def __init__(self) -> None:
        self.rows: Tensor | None = None
        self.surrogate: Surrogate | None = None
        self._measured: dict[Hashable, Statistics] = {}

    def take_from(self, x: Tensor) -> None:
        count = min(max(_MOST_VALUES // x[0].numel(), FEWEST_ROWS), MOST_ROWS)
        order = torch.randperm(len(x), generator=torch.Generator().manual_seed(0), device="cpu")
        self.rows, self.surrogate, self._measured = x[order[:count]].detach(), None, {}

    def forget_rows(self, whole_numbers: bool, predict: Callable[[Tensor], object]) -> None:
        """Replace the sample with a surrogate, anchored at the draws that `predict` runs."""
        if self.rows is not None:
            self.surrogate, self._measured = Surrogate.of(self.rows, whole_numbers), {}
            predict(self.rows[:1])
            self.rows, self._measured = None, {}

    def state(self) -> dict[str, Tensor]:
        if self.rows is not None:  # only in the cache, since `save` first drops the rows
            return {"reference": self.rows}
        parts = self.surrogate.tensors() if self.surrogate else {}
        return {f"surrogate.{name}": tensor for name, tensor in parts.items()}

    def load_state(self, tensors: Mapping[str, Tensor]) -> None:
        parts = {k.removeprefix("surrogate."): v for k, v in tensors.items() if k != "reference"}
        self.rows, self.surrogate = tensors.get("reference"), Surrogate(**parts) if parts else None

    def statistics(
        self, draws: Sequence[Tensor], measure: Callable[..., Statistics]
    ) -> list[Statistics] | None:
        """The statistics of each draw of these weights and masks, or None without a sample."""
        if self.rows is None and self.surrogate is None:
            return None
        values = [value for tensor in draws if (value := value_of(tensor)) is not None]
        if len(values) < len(draws):  # `vmap` hides the values by which draws are remembered
            return [self._of_draw(draw, measure) for draw in zip(*draws, strict=True)]
        with outside_transforms():
            return self._remembered(values, measure)

    def _remembered(
        self, draws: Sequence[Tensor], measure: Callable[..., Statistics]
    ) -> list[Statistics]:
        found = []
        for key, *draw in zip(_fingerprints(draws), *draws, strict=True):
            if key not in self._measured:
                if len(self._measured) >= _REMEMBERED_DRAWS:
                    del self._measured[next(iter(self._measured))]
                self._measured[key] = self._of_draw(draw, measure)
                if draw[0].is_cpu:  # what is kept lies among the pass's freed activations
                    release_freed_memory()
            found.append(self._measured[key])
        return found

    @torch.no_grad()
    def _of_draw(self, draw: Sequence[Tensor], measure: Callable[..., Statistics]) -> Statistics:
        def on(rows: Tensor) -> Statistics:
            return measure(rows.to(draw[0]), *(tensor.detach() for tensor in draw))

        if self.rows is None:
            assert self.surrogate
            return self.surrogate.corrected(draw, on(self.surrogate.rows))
        real = on(self.rows)
        if self.surrogate:
            self.surrogate.add_anchor(draw, on(self.surrogate.rows), real)
        return real


def _fingerprints(draws: Sequence[Tensor]) -> list[Hashable]:
    """For each draw, a random linear hash of each tensor's bits; they stay on their device."""
    hashes = []
    for tensor in draws:
        bits = tensor.detach().flatten(1).float().view(torch.int32)
        factors = _factors(bits.shape[1], bits.device)
        parts = bits.split(max(_HASHED_AT_ONCE // len(factors), 1))
        hashes.append(torch.cat([(part * factors).sum(1) for part in parts]))
    place = draws[0].device, draws[0].dtype
    return [(*place, *own) for own in torch.stack(hashes, 1).tolist()]


@lru_cache(maxsize=32)
def _factors(count: int, device: torch.device) -> Tensor:
    generator = torch.Generator().manual_seed(0)
    return torch.randint(2**62, [count], generator=generator, device="cpu").to(device)
