"""A pretrained backbone from timm (Wightman, 2019), frozen and without its head."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from uqbench import InputError

revision = 2
NAMES = ("timm:NAME",)


def backbone(name: str) -> Callable[[int], nn.Module] | None:
    """A function from a model format version to the named timm backbone, or None for others."""
    family, _, model = name.partition(":")
    return partial(_load, model) if family == "timm" and model else None


class Backbone(nn.Module):
    """A timm model that resizes and normalises its input, so attack sizes stay in pixel units."""

    mean: Tensor
    std: Tensor

    def __init__(self, model: nn.Module, config: dict[str, Any]) -> None:
        super().__init__()
        self.model, self.size = model, config["input_size"][1:]
        self.interpolation = config.get("interpolation", "bilinear")
        for name in ("mean", "std"):
            self.register_buffer(name, torch.tensor(config[name]).view(-1, 1, 1))

    def forward(self, x: Tensor) -> Tensor:
        if self.interpolation == "nearest":
            x = functional.interpolate(x, self.size, mode="nearest-exact")
        else:
            x = functional.interpolate(x, self.size, mode=self.interpolation, antialias=True)
        features: Tensor = self.model((x - self.mean) / self.std)  # this makes grey three channels
        return features


@cache
def _load(name: str, version: int) -> nn.Module:
    try:
        import timm
    except ImportError:
        raise InputError(f"timm:{name} needs the timm extra: pip install timm") from None
    source = f"hf-hub:{name}" if "/" in name and ":" not in name else name
    # From a folder, timm gives safetensors to `torch.load`, which only recent releases can read.
    weights = Path(name.removeprefix("local-dir:"), "model.safetensors")
    local = name.startswith("local-dir:") and weights.is_file()
    overlay = {"source": "", "file": str(weights)} if local else None
    try:
        with torch.random.fork_rng(devices=[]), torch.device("cpu"):
            model = timm.create_model(
                source, pretrained=True, num_classes=0, pretrained_cfg_overlay=overlay
            )
    except Exception as error:  # timm, the hub's client and the network each have their own
        reason = " ".join(str(error).split())[:300]
        raise InputError(f"cannot load timm:{name}: {type(error).__name__}: {reason}") from None
    config = dict(vars(model)["pretrained_cfg"])
    if version < 3:
        config["interpolation"] = "bilinear"
    if (kind := config.get("interpolation", "bilinear")) not in ("bilinear", "bicubic", "nearest"):
        raise InputError(f"timm:{name} resizes by {kind} interpolation, which torch lacks")
    return Backbone(model, config)
