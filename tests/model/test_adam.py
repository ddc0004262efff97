import torch
from torch.testing import assert_close

from uqbench.model.adam import Adam


def test_it_takes_torchs_steps_for_each_rate_and_dtype_and_for_weights_that_rest():
    def torchs(rates):
        groups = [{"params": [weight], "lr": rate} for weight, rate in rates]
        return torch.optim.Adam(groups, betas=(0.9, 0.99))

    ends = []
    for make in (Adam, torchs):
        torch.manual_seed(0)
        weights = [torch.randn(3, 2), torch.randn(4), torch.randn(4), torch.randn(2).double()]
        weights = [weight.requires_grad_() for weight in weights]
        optimizer = make(zip(weights, (0.1, 0.1, 0.03, 0.1), strict=True))
        for step in range(7):
            optimizer.zero_grad()
            sum(weight.sin().sum() for weight in weights[step % 2 :]).backward()
            optimizer.step()
        ends.append(weights)
    assert_close(*ends)
