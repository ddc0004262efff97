"""The training curves and warnings of a fit, which are saved with the model."""

import json
from typing import Any

import torch
from torch import Tensor, nn


class Journal(nn.Module):
    """A log of a fit's training curves and warnings.

    Include the journal in the `state` of `batches`, so that a resumed fit keeps its earlier
    entries.
    """

    _text: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("_text", torch.zeros(0, dtype=torch.uint8))

    def record(self, step: int, **values: float) -> None:
        """Add one point to each of the named curves."""
        self._add({"step": step, "values": values})

    def warn(self, message: str) -> None:
        """Record a warning that is shown with the results. The fit does not fail."""
        self._add({"warning": message})

    @property
    def curves(self) -> list[tuple[int, str, float]]:
        """All recorded points, as tuples of step, curve name and value."""
        points = (entry for entry in self._entries() if "values" in entry)
        return [(point["step"], *item) for point in points for item in point["values"].items()]

    @property
    def warnings(self) -> list[str]:
        """All messages that were passed to `warn`."""
        return [entry["warning"] for entry in self._entries() if "warning" in entry]

    def _add(self, entry: object) -> None:
        line = torch.tensor(list(f"{json.dumps(entry)}\n".encode()), dtype=torch.uint8)
        self._text = torch.cat([self._text, line.to(self._text.device)])

    def _entries(self) -> list[dict[str, Any]]:
        return [json.loads(line) for line in bytes(self._text.tolist()).splitlines()]
