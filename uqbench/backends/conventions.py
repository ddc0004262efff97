"""How a user's module is run. A saved model keeps the conventions of its format's version."""

from dataclasses import dataclass

VERSION = 4


@dataclass(frozen=True)
class Conventions:
    version: int = VERSION
    trained: bool = False
    """Whether the module is a checkpoint, which stays in eval mode."""

    @property
    def masks_follow_modules(self) -> bool:
        """Whether masks follow activation modules, rather than dropout or activation functions."""
        return self.version == 1

    @property
    def keeps_fixed_start(self) -> bool:
        return self.version > 1

    @property
    def iterates_spectral_norms(self) -> bool:
        return self.version > 1

    @property
    def masks_any_axis(self) -> bool:
        """Whether the rows of a masked tensor may lie along an axis other than the first."""
        return self.version > 2

    @property
    def skips_unused_heads(self) -> bool:
        return self.version > 2

    @property
    def holds_constants(self) -> bool:
        """Whether weights that get no gradient keep their values in every draw."""
        return self.version > 2

    @property
    def respects_eval_mode(self) -> bool:
        """Whether a BatchNorm that the module holds in eval mode keeps its statistics."""
        return self.version > 2

    @property
    def keeps_frozen(self) -> bool:
        """Whether a partly frozen checkpoint stays frozen. A fully frozen one is always thawed."""
        return self.version > 3
