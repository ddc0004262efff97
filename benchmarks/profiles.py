"""The built-in profiles. Each benchmark and method says which of them run it."""

import tomllib
from pathlib import Path

from uqbench import Profile

QUICK = Profile("quick", "quick", dataset="mnist-5k", ood_dataset="font-letters")

# The paper's kind of discriminator needs a full budget and settings that suit the data, so the
# method's own defaults use a projection. These were chosen on MNIST's validation rows.
_PAPERS_RECIPE: dict[str, dict[str, object]] = {
    "adversarial-hypernet": {
        **{"discriminator": "paper-lean", "steps": 13_000, "batch_size": 256, "reuse": "features"},
        **{"learning_rate": 3e-4, "beta1": 0.0, "beta2": 0.99, "init_scale": 0.5},
        **{"instance_noise": 0.18, "noise_fade": 36},
    }
}
# The recipe nearest to the printed one that was stable over seeds on the authors' points.
_TOY_RECIPE = {"adversarial-hypernet": {"target_noise": 0.0, "beta1": 0.9, "reuse": "nothing"}}
PAPER = Profile(
    "paper",
    "full",
    dataset="mnist",
    ood_dataset="notmnist",
    settings=_PAPERS_RECIPE | {"toy-regression": {"datasets": ["cubic-paper"]}},
    settings_on={"cubic-paper": _TOY_RECIPE},
)
EXTENDED = Profile(
    "extended", "full", dataset="mnist", ood_dataset="notmnist", settings=_PAPERS_RECIPE
)
# On the testbed every method starts its search from the same length of training.
_TESTBED: dict[str, dict[str, object]] = {
    **{
        name: {"steps": 400}
        for name in (
            *("adversarial-hypernet", "adversarial-hypernet-plus", "batch-ensemble", "bbb", "bbh"),
            *("deep-ensemble", "epinet", "evidential", "ivon", "map", "mc-dropout", "mnf"),
            *("plain-ensemble", "prior-ensemble", "sgld", "sngp"),
        )
    },
    "swag": {"sgd_steps": 400},
    "laplace": {"weights": "all"},
}
DECISIONS = Profile(
    "decisions",
    "full",
    dataset="mnist",
    ood_dataset="font-letters",
    settings=_PAPERS_RECIPE,
    settings_on={"testbed-problems": _TESTBED},
    tuned=tomllib.loads(Path(__file__).with_name("decisions.toml").read_text("utf-8"))["tuned"],
)

# Eight epochs of 45,000 images in batches of 64, for each network that a method trains.
_BUDGET = {"steps": 5600, "batch_size": 64, "learning_rate": 0.008}
_PLAIN = _BUDGET | {"learning_rate": 0.02}
_DRAWS = {"draws": 10}
CIFAR = Profile(
    "cifar",
    "full",
    dataset="cifar10",
    ood_dataset="cifar100",
    settings={
        "map": _PLAIN,
        "sngp": _BUDGET,
        "swag": {"sgd_steps": 700},
        "deep-ensemble": _PLAIN | {"members": 5, "epsilon": 0},
        "mc-dropout": _BUDGET | {"rate": 0.02},
        "bbb": _BUDGET | {"kl_weight": 0.1},
        "bbh": _BUDGET | {"learning_rate": 0.002, "kl_weight": 0.01},
        "mnf": _BUDGET | {"kl_weight": 0.1},
        "ivon": _BUDGET | {"learning_rate": 0.3},
        "adversarial-hypernet": {
            **{"steps": 5600, "source": "data", "output": "gumbel", "gumbel_temperature": 2},
            **{"discriminator": "projection-deep", "discriminator_learning_rate": 0.003},
            **{"spectral_norm": False, "batch_statistics": False},
        },
        "calibration": _DRAWS,
        "joint": _DRAWS,
        "ood-detection": _DRAWS | {"eval_datasets": ["cifar100", "mnist-32"]},
        "corruption-shift": _DRAWS,
        "human-labels": _DRAWS,
        "conformal": _DRAWS | {"shift": "corruption"},
    },
)

# The methods' settings come with the network, so that they also reach a user's own text.
_TEXT_DRAWS = {"draws": 30}
TEXT = Profile(
    "text",
    "full",
    dataset="clinc150",
    ood_dataset="clinc150-oos",
    settings=dict.fromkeys(("calibration", "joint", "ood-detection", "conformal"), _TEXT_DRAWS),
)
