"""The layers whose state draws cannot share: BatchNorm's running statistics and spectral norms."""

from torch import nn
from torch.nn.modules.batchnorm import _NormBase

from uqbench.backends.conventions import Conventions

_POWER_ITERATIONS = 10


def prepare(module: nn.Module, conventions: Conventions) -> nn.Module:
    """Drop running statistics, make spectral norms iterate afresh, and set training mode.

    A BatchNorm that is frozen, or that the module holds in eval mode, keeps its statistics.
    """
    if conventions.trained:
        if not (conventions.keeps_frozen and any(w.requires_grad for w in module.parameters())):
            for weight in module.parameters():
                weight.requires_grad_(weight.is_floating_point())
        return module.eval()
    module.train()
    for part in module.modules():
        if isinstance(part, _NormBase) and part.running_var is not None:
            trains = [weight.requires_grad for weight in part.parameters()]
            learns = any(trains) if trains else bool((part.running_var == 1).all())
            if learns and (part.training or not conventions.respects_eval_mode):
                part.track_running_stats = False
                part.running_mean = part.running_var = part.num_batches_tracked = None
        for norm in _spectral_norms(part):
            vars(norm)["n_power_iterations"] = _POWER_ITERATIONS
    set_mode(module, True, conventions)
    return module


def set_mode(module: nn.Module, training: bool, conventions: Conventions) -> None:
    if conventions.trained:
        module.eval()
        return
    if training:
        module.train()
    else:
        module.eval()
    for part in module.modules():
        if isinstance(part, _NormBase) and part.running_var is not None:
            part.training = False
        elif conventions.iterates_spectral_norms and _spectral_norms(part):
            part.training = True


def spectral_buffers(module: nn.Module) -> list[str]:
    """The names of the singular vectors from which the module's spectral norms iterate."""
    parts = ((prefix, part) for prefix, part in module.named_modules() if _spectral_norms(part))
    return [name for prefix, part in parts for name, _ in part.named_buffers(prefix, recurse=False)]


def _spectral_norms(part: nn.Module) -> list[object]:
    """The spectral norms of one layer. Torch implements them as a module or as a hook."""
    candidates = part, *part._forward_pre_hooks.values()
    return [norm for norm in candidates if hasattr(norm, "n_power_iterations")]
