"""Where the built-in methods depart from their own defaults on text.

The values were chosen by the NLL on CLINC150's validation rows, without any out-of-scope query.
With LoRA, values were tried only for `map`, `plain-ensemble`, `bbb`, `mc-dropout`, `swag` and
Hypernetwork Plus.
"""

from collections.abc import Mapping

from uqbench import Problem

Presets = Mapping[str, Mapping[str, object]]
_LORA_STEPS, _LORA_BATCH, _LORA_EPOCHS = 200, 32, 4
_GAME = {
    **{"source": "data", "output": "gumbel", "gumbel_temperature": 2.0, "hidden": (16,)},
    **{"spectral_norm": False, "batch_statistics": False},
}
"""Noise on so many one-hot labels would move much of their probability, so labels are sampled."""


def frozen(problem: Problem) -> Presets:
    """A regression chooses among its candidates for tables, as on any other features."""
    if problem.kind == "regression":
        return {}
    training = {"steps": 1000, "batch_size": 128, "learning_rate": 0.002}
    plain = training | {"prior_std": 0.4}
    ensemble = training | {"members": 5, "prior_precision": 4.0}
    return {
        "linear": {"penalty": 6.0},
        "map": plain,
        "plain-ensemble": ensemble,
        "deep-ensemble": ensemble | {"prior_precision": 2.0, "epsilon": 0.015},
        "prior-ensemble": plain | {"members": 5, "prior_scale": 0.3},
        "batch-ensemble": plain | {"batch_size": 64},
        "mc-dropout": plain,
        "bbb": training
        | {"prior_std": 0.15, "kl_weight": 0.2, "initial_std": 0.02, "train_draws": 1},
        "mnf": training | {"steps": 600, "prior_std": 0.3},
        "bbh": {
            **{"steps": 400, "batch_size": 128, "learning_rate": 0.001, "hidden": (16, 8)},
            **{"prior_std": 0.3, "kl_weight": 0.01, "kl_draws": 2, "train_draws": 1},
        },
        "ivon": training | {"learning_rate": 0.1, "prior_std": 0.2, "sample_size_factor": 4.0},
        "sgld": plain | {"chains": 1, "samples": 30, "step_size": 0.05, "temperature": 0.1},
        "swag": {"sgd_steps": 500, "step_size": 0.03},
        "sngp": training | {"learning_rate": 0.005},
        "evidential": training | {"steps": 2000, "learning_rate": 0.015, "penalty": 0.0},
        "epinet": {"prior_scale": 0.5, "learning_rate": 0.002},
        "adversarial-hypernet": {
            **_GAME,
            **{"steps": 1500, "batch_size": 128, "init_scale": 0.3},
            **{"learning_rate": 0.0003, "discriminator_learning_rate": 0.003},
        },
        "adversarial-hypernet-plus": {
            **{"teacher": "deep-ensemble", "teacher_draws": 5, "modes": 5, "draws": 2},
            **{"steps": 200, "batch_size": 64, "latent": 8, "hidden": (4,), "input_noise": 0.3},
            **{"init_scale": 0.05, "learning_rate": 0.001, "centre_learning_rate": 0.002},
        },
    }


def lora(problem: Problem) -> Presets:
    """A classifier's head starts fitted, so training is short. Every draw costs a whole pass."""
    steps = min(_LORA_STEPS, max(_LORA_EPOCHS * problem.rows // _LORA_BATCH, 30))
    training = {"steps": steps, "batch_size": _LORA_BATCH, "learning_rate": 0.0005}
    # The members start from one head. Longer steps drive them apart, which helps only their mean.
    diverse = {"steps": 3 * steps // 2, "learning_rate": 0.0015}
    ensemble = training | diverse | {"members": 3, "prior_precision": 1.0}
    variational = training | {"initial_std": 0.003, "kl_weight": 0.01}
    own_head = training | {"steps": 3 * steps, "learning_rate": 0.003}
    game = _GAME if problem.kind == "classification" else {"hidden": (16,), "draw_per": "batch"}
    return {
        "map": training,
        "plain-ensemble": ensemble,
        "deep-ensemble": ensemble,
        "prior-ensemble": training | {"members": 3, "prior_scale": 0.3},
        "mc-dropout": training | {"rate": 0.05},
        "bbb": variational | {"train_draws": 1},
        "mnf": variational | {"initial_z_std": 0.02},
        "bbh": variational | {"hidden": (16, 8), "kl_draws": 2, "train_draws": 1},
        "ivon": training | {"learning_rate": 0.02, "sample_size_factor": 10.0},
        "sgld": training | {"chains": 1, "sgd_steps": steps, "samples": 10, "temperature": 0.01},
        "swag": {"sgd_steps": steps // 2, "sgd_batch_size": _LORA_BATCH, "step_size": 0.003},
        "sngp": own_head,
        "evidential": own_head,
        "adversarial-hypernet": {
            **(training | game),
            **{"learning_rate": 0.00003, "init_scale": 0.01, "discriminator": "projection-deep"},
        },
        "adversarial-hypernet-plus": {
            **{"teacher": "plain-ensemble", "teacher_draws": 3, "modes": 3, "draws": 2},
            **{"steps": steps // 4, "batch_size": 16, "latent": 8, "hidden": (8,)},
            **{"init_scale": 0.005, "learning_rate": 0.0002, "centre_learning_rate": 0.0005},
        },
    }
