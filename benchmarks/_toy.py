"""What the benchmarks on a one-dimensional regression share."""

from dataclasses import dataclass

from pydantic import PositiveFloat
from torch import Tensor

from uqbench import BenchmarkConfig, InputError, Task


@dataclass(frozen=True, kw_only=True)
class ToyConfig(BenchmarkConfig):
    inside: PositiveFloat = 3.0
    """Inputs with |x| up to this value form the region inside the data."""
    outside: PositiveFloat = 5.0
    """Inputs with |x| of at least this value form the region outside the data."""

    def regions(self, x: Tensor) -> dict[str, Tensor]:
        """Which of the inputs `x` [n, 1] lie in each region."""
        distance = x.cpu()[:, 0].abs()
        return {"inside": distance <= self.inside, "outside": distance >= self.outside}


def require_toy(task: Task, config: ToyConfig, benchmark: str) -> None:
    if task.test.x.shape[1:] != (1,) or task.test.y.shape[1:] != (1,) or not task.noise_std:
        raise InputError(f"{benchmark} needs one input, one output and a known noise_std")
    if not all(rows.any() for rows in config.regions(task.test.x).values()):
        raise InputError(f"{benchmark}.inside and .outside must each cover some test input")
