"""Extensions beyond the paper. None of them runs unless one of their settings is changed."""

from dataclasses import fields

from torch import nn

from uqbench import Network, NetworkPredictor, Problem, TrainingConfig, TrainingData, Unsupported

from ..._shared.hypernetwork import MOST_BYTES
from ..._shared.variance_head import with_variance_head
from ..settings import Config, Extensions
from .game import ExtendedGame
from .generators import CHUNK, build_generator, needs_chunks, start_around
from .real_samples import ExtendedSamples

__all__ = ["CHUNK", "ExtendedGame", "build", "in_use", "needs_chunks", "prepare"]
_OF_TRAINING = {field.name for field in fields(TrainingConfig)}


def in_use(config: Config) -> bool:
    own = (field for field in fields(Extensions) if field.name not in _OF_TRAINING)
    return any(getattr(config, field.name) != field.default for field in own)


def build(problem: Problem, config: Config) -> tuple[Network, nn.Module]:
    """The main network and the generator."""
    if config.output == ("gaussian" if problem.kind == "classification" else "gumbel"):
        raise Unsupported(f"output={config.output} does not apply to {problem.kind}")
    network = (
        with_variance_head(problem.network) if config.output == "gaussian" else problem.network
    )
    return network, build_generator(network, config)


def prepare(
    problem: Problem, config: Config, data: TrainingData, network: Network, generator: nn.Module
) -> ExtendedSamples:
    """The real samples. With `warm_start`, the generator is moved to their teacher's draws."""
    samples = ExtendedSamples(problem, config, data)
    if config.chunk and needs_chunks(problem.network, config):
        data.journal.warn(
            f"a dense output layer for {problem.network.size:,} weights would exceed "
            f"{MOST_BYTES >> 20} MB, so it emits them in chunks of {config.chunk:,}"
        )
    if config.warm_start:
        teacher = samples.teacher
        if not isinstance(teacher, NetworkPredictor) or teacher.network.size != network.size:
            raise ValueError("warm_start needs a teacher that draws the same network's weights")
        start_around(generator, teacher.weights)
    return samples
