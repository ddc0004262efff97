"""Algorithm 1 of Henning et al. (2018). The comments give its line numbers.

A hypernetwork G turns noise z into the main network's weights. A discriminator D compares real
pairs (x, y) with generated ones (x, f(x; G(z))), under the least-squares loss:

    D minimises  (D(x, y) - 1)² / 2 + D(x, f(x; G(z)))² / 2,   n_d times for each step of G
    G minimises  (D(x, f(x; G(z))) - 1)² / 2

In classification, y and f are vectors of class probabilities. What the paper leaves as future
work is in `extensions/`, and is off by default.
"""

from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from uqbench import Network, Rows, batches

from .collapse import Watch
from .discriminators import Discriminator
from .generator import outputs_of
from .real_samples import RealSamples
from .settings import Config

FADE_START, FADE_END = 0.7, 0.8


def instance_noise(config: Config, progress: float) -> float:
    """Noise steadies the early game, but hides the softness of the real samples from D."""
    faded = min(max((progress - FADE_START) / (FADE_END - FADE_START), 0), 1)
    return float(config.instance_noise / config.noise_fade**faded)


@dataclass
class Game:
    config: Config
    network: Network
    """The main network, f."""
    generator: nn.Module
    discriminator: Discriminator
    real_samples: RealSamples
    features: Tensor = field(init=False)
    """D's features of the inputs of its latest step."""
    progress: float = field(init=False, default=0.0)
    """The share of the steps already taken."""

    def play(self, rows: Rows, watch: Watch) -> None:
        config = self.config
        g_optimizer = self.adam(self.generator, config.learning_rate)
        d_optimizer = self.adam(self.discriminator, config.discriminator_learning_rate)

        # 4, 5: each step of G follows n_d steps of D, and may reuse the last of their batches.
        turns = config.n_d + (config.reuse == "nothing")
        losses: dict[str, Tensor] = {}
        for batch in batches(
            rows,
            steps=config.steps * turns,
            batch_size=config.batch_size,
            state=[self.generator, self.discriminator, g_optimizer, d_optimizer, watch.journal],
            schedule=lambda progress: min(1, 2 - 2 * progress) if config.decay else 1,
        ):
            self.progress = batch.progress
            step, turn = divmod(batch.step, turns)
            trains_d, trains_g = turn < config.n_d, turn == turns - 1

            # 6, 7 and 12, 13: sample inputs and noise.
            x = self.inputs(batch)
            z = torch.randn(config.draws, len(x) if config.draw_per == "row" else 1, config.latent)

            # 8, 9 and 14: sample generated and real outputs.
            with torch.set_grad_enabled(trains_g):
                weights = self.generator(z.flatten(0, 1)).unflatten(0, z.shape[:2])
                fake = self.emit(outputs_of(self.network, weights, x))
            real = self.real_samples(Rows(x, batch.y))

            if trains_d:  # 10, 11: update the discriminator.
                losses["discriminator"] = self.discriminator_loss(x, real, fake.detach())
                self.descend(d_optimizer, losses["discriminator"])
            if trains_g:  # 15, 16: update the generator.
                losses["generator"] = self.generator_loss(x, fake)
                self.descend(g_optimizer, losses["generator"])
                watch.record(step + 1, losses)

    def inputs(self, batch: Rows) -> Tensor:
        return batch.x

    def emit(self, outputs: Tensor) -> Tensor:
        """The generated y, differentiable in the main network's outputs."""
        return outputs.softmax(-1) if self.real_samples.classifies else outputs

    def judge(self, features: Tensor, y: Tensor) -> Tensor:
        """D(x, y), from D's features of x. Any `instance_noise` blurs real and generated alike."""
        noise = instance_noise(self.config, self.progress)
        return self.discriminator.score(features, y + noise * torch.randn_like(y) if noise else y)

    def discriminator_loss(self, x: Tensor, real: Tensor, fake: Tensor) -> Tensor:
        self.discriminator.requires_grad_(True)
        self.features = self.discriminator.encode(x)
        on_real, on_fake = self.judge(self.features, torch.cat([real, fake])).chunk(2)
        return ((on_real - 1).square() + on_fake.square()).mean() / 2

    def generator_loss(self, x: Tensor, fake: Tensor) -> Tensor:
        self.discriminator.requires_grad_(False)
        reuses = self.config.reuse == "features"
        features = self.features.detach() if reuses else self.discriminator.encode(x)
        return (self.judge(features, fake) - 1).square().mean() / 2

    def adam(self, player: nn.Module, learning_rate: float) -> torch.optim.Optimizer:
        betas = (self.config.beta1, self.config.beta2)
        return torch.optim.Adam(player.parameters(), learning_rate, betas, fused=True)

    def descend(self, optimizer: torch.optim.Optimizer, loss: Tensor) -> None:
        if loss.is_cpu and not loss.isfinite():  # on a device, `Watch` looks now and then
            raise FloatingPointError(f"the adversarial game diverged: a loss is {loss.item()}")
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
