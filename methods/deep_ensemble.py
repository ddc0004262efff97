"""Deep ensembles (Lakshminarayanan, Pritzel and Blundell, 2017).

Members start independently and each sees its own batches. Per member, with L the NLL:

    x' = x + epsilon * range(x) * sign(dL/dx)
    loss = L(x, y) / 2 + L(x', y) / 2

In regression a second output s gives the noise variance, softplus(s) + 1e-6.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor, nn
from torch.distributions import Normal

from uqbench import (
    NetworkPredictor,
    Prediction,
    Predictor,
    Problem,
    Range,
    Rows,
    TrainingConfig,
    TrainingData,
    UncertaintyMethod,
    Unsupported,
    minimize,
)

from ._shared.search import Space, around, in_larger_batches
from ._shared.variance_head import gaussian, with_variance_head


@dataclass(frozen=True, kw_only=True)
class Config(TrainingConfig):
    members: PositiveInt = 10
    epsilon: NonNegativeFloat = 0.01
    """The size of the FGSM step in adversarial training, as a fraction of each input's range.

    A value of 0 turns adversarial training off.
    """
    prior_precision: NonNegativeFloat = 0.0
    """Precision of a Gaussian prior on each member's weights. The authors' recipe has no prior."""
    variance_head: bool = True
    """In regression, predict the noise for each input rather than share one level."""


class DeepEnsemble(UncertaintyMethod):
    """Independently trained networks, with adversarial training."""

    name = "deep-ensemble"
    revision = 1
    display_name = "Deep Ensemble"
    figure_color = "#0072B2"
    display_order = 1.0
    config: Config

    def __init__(self, problem: Problem, config: Config) -> None:
        super().__init__(problem, config)
        if config.epsilon and problem.network.takes_indices:
            raise Unsupported("inputs that are looked up cannot be attacked; set epsilon=0")
        self.network = problem.network
        self.likelihood = None
        if problem.kind == "classification" or not config.variance_head:
            self.likelihood = problem.likelihood()
        else:
            self.network = with_variance_head(self.network)
        self.weights = nn.Parameter(self.network.initial_weights(config.members))

    @classmethod
    def defaults(cls, problem: Problem) -> Config:
        if not problem.images:
            config = Config(
                steps=1000, prior_precision=1.0, variance_head=problem.network.resizable
            )
            if problem.kind == "regression":  # a variance head soon overfits a few rows
                config = replace(config, steps=min(5 * problem.rows, 2000), prior_precision=0.0)
            return replace(config, epsilon=0.0) if problem.network.takes_indices else config
        return Config(steps=220 if problem.budget == "quick" else 5000, learning_rate=0.01)

    @classmethod
    def label_note(cls, settings: Mapping[str, object]) -> str:
        return "adv. training" if settings.get("epsilon") else ""

    def candidates(self) -> Sequence[Mapping[str, object]]:
        if self.problem.kind == "classification":  # with no prior, larger attacks regularise it
            pairs = (15, 5), (60, 5), (150, 5), (100, 1), (400, 1), (1500, 1)
            changes = [
                {"steps": steps, "epsilon": factor * self.config.epsilon, "prior_precision": 0.0}
                for steps, factor in pairs
            ]
            return in_larger_batches(changes, self.problem, self.config)
        return [{"steps": 300, "learning_rate": 0.03}, {"steps": 2000, "learning_rate": 0.01}]

    def search_space(self) -> Space:
        config = self.config
        space: Space = {
            "learning_rate": around(config.learning_rate),
            "prior_precision": Range(0.01, 100.0, log=True),  # the range of the others' priors
        }
        return space | {"epsilon": around(config.epsilon)} if config.epsilon else space

    def fit(self, data: TrainingData) -> None:
        x = data.train.x
        extent = x.max() - x.min() if self.problem.images else x.amax(0) - x.amin(0)

        def loss(batch: Rows) -> Tensor:
            if self.config.epsilon == 0:
                return self.nll(batch.x, batch.y)
            # One backward pass gives both the attack and the clean half of the weights' gradient.
            inputs = batch.x.requires_grad_()
            (self.nll(inputs, batch.y) / 2).backward()
            assert inputs.grad is not None
            attacked = inputs.detach() + self.config.epsilon * extent * inputs.grad.sign()
            return self.nll(attacked, batch.y) / 2

        minimize(
            self,
            lambda batch: loss(self.augment(batch)) + self._penalty(),
            data.train,
            self.config,
            members=self.config.members,
        )

    def _penalty(self) -> Tensor | float:
        if not (precision := self.config.prior_precision):
            return 0.0
        return precision * self.weights.square().sum() / (2 * self.problem.rows)

    def augment(self, batch: Rows) -> Rows:
        """What the members train on, given their rows [members, batch_size, ...]."""
        return batch

    def nll(self, x: Tensor, y: Tensor) -> Tensor:
        """The sum over members of the mean NLL of each on its own batch."""
        outputs = self.network.paired(self.weights, x)
        if self.likelihood is not None:
            return self.likelihood.nll(outputs, y).mean(1).sum()
        predicted = gaussian(outputs)
        assert predicted.noise_std is not None
        normal = Normal(predicted.means, predicted.noise_std, validate_args=False)
        log_density: Tensor = normal.log_prob(y)
        return -log_density.sum(-1).mean(1).sum()

    def sample(self, draws: int) -> Predictor:
        return NetworkPredictor(self.network, self.weights.detach(), self._head)

    def _head(self, outputs: Tensor) -> Prediction:
        if self.likelihood is not None:
            return self.likelihood.predict(outputs)
        return gaussian(outputs)
