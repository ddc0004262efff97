"""The faults that `measure_gate.py` plants, each as one edit to a copy of the source."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Fault:
    name: str
    method: str
    file: str
    old: str
    new: str


GROSS = (
    Fault(
        "dropout off at test time",
        "mc-dropout",
        "methods/mc_dropout.py",
        "self.masks(draws, 1)",
        "[torch.ones_like(mask) for mask in self.masks(draws, 1)]",
    ),
    Fault(
        "identical ensemble members",
        "deep-ensemble",
        "methods/deep_ensemble.py",
        "self.weights.detach()",
        "self.weights.detach()[:1].repeat(self.config.members, 1)",
    ),
    Fault("KL not divided by N", "bbb", "methods/bbb.py", "kl / self.problem.rows", "kl"),
    Fault(
        "logits averaged",
        "mc-dropout",
        "uqbench/base/prediction.py",
        "(log_probs.logsumexp(0) - math.log(len(log_probs))).exp()",
        "log_probs.mean(0).softmax(-1)",
    ),
    Fault(
        "hypernetwork ignores z",
        "adversarial-hypernet",
        "methods/adversarial_hypernet/method.py",
        "torch.randn(draws, self.config.latent)",
        "torch.ones(draws, self.config.latent)",
    ),
    Fault("attack's sign flipped", "bbb", "uqbench/attacks.py", "x + epsilon", "x - epsilon"),
    Fault(
        "OOD images left at 0..255",
        "bbb",
        "datasets/font_letters.py",
        "torch.stack(images)",
        "torch.stack(images).float()",
    ),
    Fault(
        "training cut to a tenth",
        "mnf",
        "uqbench/model/loop.py",
        "steps=config.steps,",
        "steps=config.steps // 10,",
    ),
    Fault(
        "weights times a random factor, which inflates the variance",
        "map",
        "methods/map.py",
        "return self.weights",
        "return self.weights * self.weights.new_empty(()).log_normal_(0, 0.5)",
    ),
)
SUBTLE = (
    Fault(
        "learning rate / 3",
        "bbb",
        "uqbench/model/loop.py",
        "* config.learning_rate)",
        "* config.learning_rate / 3)",
    ),
    Fault(
        "half the steps",
        "mc-dropout",
        "uqbench/model/loop.py",
        "steps=config.steps,",
        "steps=config.steps // 2,",
    ),
    Fault(
        "3 draws",
        "bbb",
        "uqbench/base/method.py",
        "self.sample_weights(draws)",
        "self.sample_weights(3)",
    ),
    Fault(
        "half the dropout rate", "mc-dropout", "methods/mc_dropout.py", "default=0.2", "default=0.1"
    ),
    Fault(
        "logits x 1.3",
        "map",
        "uqbench/base/likelihood.py",
        "Classification(outputs)",
        "Classification(1.3 * outputs)",
    ),
    Fault(
        "a third of the members",
        "deep-ensemble",
        "methods/deep_ensemble.py",
        "members: PositiveInt = 10",
        "members: PositiveInt = 3",
    ),
)
