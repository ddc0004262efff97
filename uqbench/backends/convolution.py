"""A convolution for a method's own networks, which is faster where a compiled kernel serves."""

import torch
from torch import Tensor, nn

from uqbench.backends.compiled import winograd
from uqbench.backends.compiled.library import library, ordinary


class Conv2d(nn.Conv2d):
    """As torch's. On a CPU it is faster for 3x3 kernels that keep the size of the image, with
    channels in multiples of 16."""

    def forward(self, input: Tensor) -> Tensor:
        layout = self.kernel_size, self.stride, self.padding, self.dilation, self.padding_mode
        if not (
            layout == ((3, 3), (1, 1), (1, 1), (1, 1), "zeros")
            and self.groups == 1
            and input.shape[1:-2] == (self.in_channels,)
            and not (self.in_channels % 16 or self.out_channels % 16)
            and ordinary(input, *self.parameters())
            and not torch.is_autocast_enabled("cpu")
            and library("winograd")
        ):
            return super().forward(input)
        result = winograd.convolve(input, self.weight)
        return result if self.bias is None else result + self.bias[:, None, None]
