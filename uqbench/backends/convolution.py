"""A convolution for a method's own networks, which is faster where a compiled kernel serves."""

import torch
from torch import Tensor, nn

from uqbench.backends.compiled import direct, winograd
from uqbench.backends.compiled.library import library, ordinary

_FEW_CHANNELS = 16  # with more, torch's kernels are as fast as the direct one


class Conv2d(nn.Conv2d):
    """As torch's. On a CPU it is faster if its outputs are a multiple of 16, and it either has up
    to 16 inputs, or is 3x3, keeps the size of the image and has a multiple of 16."""

    def forward(self, input: Tensor) -> Tensor:
        if self._is_plain(input):
            (kernel, _), (stride, _), padding = self.kernel_size, self.stride, int(self.padding[0])
            keeps_size = (kernel, stride, padding) == (3, 1, 1)
            if keeps_size and self.in_channels % 16 == 0 and library("winograd"):
                return winograd.convolve(input, self.weight, self.bias)
            fits = min(input.shape[2:]) + 2 * padding >= kernel
            if fits and self.in_channels <= _FEW_CHANNELS and library("direct"):
                return direct.convolve(input, self.weight, self.bias, stride, padding)
        return super().forward(input)

    def _is_plain(self, input: Tensor) -> bool:
        return (
            not isinstance(self.padding, str)
            and all(a == b for a, b in (self.kernel_size, self.stride, self.padding))
            and (self.dilation, self.padding_mode, self.groups) == ((1, 1), "zeros", 1)
            and input.shape[1:-2] == (self.in_channels,)
            and self.out_channels % 16 == 0
            and ordinary(input, *self.parameters())
            and not torch.is_autocast_enabled("cpu")
        )
