"""Runs recurrent layers step by step, in place of a library's fused kernel.

cuDNN's kernel has no gradient in eval mode, which an attack needs, and no fused kernel has a
forward derivative or shows its matrix products to a counter.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

_RECURRENT = {torch.lstm, torch.gru, torch.rnn_tanh, torch.rnn_relu}


class UnfusedRecurrence(TorchFunctionMode):
    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        if function not in _RECURRENT:
            return function(*args, **(kwargs or {}))
        cudnn, mkldnn = torch.backends.cudnn, torch.backends.mkldnn
        before = cudnn.enabled, mkldnn.enabled
        cudnn.enabled = mkldnn.enabled = False  # type: ignore[assignment]
        try:
            return function(*args, **(kwargs or {}))
        finally:
            cudnn.enabled, mkldnn.enabled = before
