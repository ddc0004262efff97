"""Each row of speed.csv: our way to do a work, its yardstick, and any peers."""

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils import parameters_to_vector

from uqbench import (
    Classification,
    LayeredNetwork,
    Network,
    NetworkPredictor,
    Problem,
    Rows,
    TrainingData,
    attacks,
    classify,
)
from uqbench.backends.choice import NetworkChoice
from uqbench.methods import deep_ensemble, mc_dropout
from uqbench.methods.adversarial_hypernet.algorithm import Game
from uqbench.methods.adversarial_hypernet.discriminators import build_discriminator
from uqbench.methods.adversarial_hypernet.generator import build_generator
from uqbench.methods.adversarial_hypernet.real_samples import RealSamples
from uqbench.methods.adversarial_hypernet.settings import Config
from uqbench.methods.mnf import MNF
from uqbench.model.augmentation import augmenting

from . import peers, plain
from .clock import Work, seconds

LENET = LayeredNetwork("lenet", (1, 28, 28), 10)


@dataclass(frozen=True)
class Sizes:
    draws: int = 100
    images: int = 2000
    attacked: int = 512
    members: int = 10
    steps: int = 20
    resnet_draws: int = 20
    resnet_images: int = 512
    batch_sizes: Sequence[int] = (16, 32, 64, 128, 256, 512)
    """Those among which a yardstick chooses."""


@dataclass(frozen=True)
class Contest:
    name: str
    ours: Work
    yardstick: Work
    peers: Mapping[str, Work] = field(default_factory=dict)
    brief: "Contest | None" = None
    """Two steps of a training, to compare outputs on: more would compound their rounding."""

    def check(self, peers: Iterable[str] = ()) -> None:
        """Exit unless our output, and each of these peers', agrees with the yardstick's."""
        contest = self.brief or self
        expected = contest.yardstick().cpu()
        for name, work in {"uqbench": contest.ours, **{n: contest.peers[n] for n in peers}}.items():
            error = (work().cpu() - expected).abs().sum() / expected.abs().sum()
            if not error < (0.02 if self.brief or name == "bfloat16" else 0.001):
                raise SystemExit(f"{self.name}: {name} differs from the yardstick by {error:.2%}")


def network_for(x: Tensor, name: str, factory: Callable[[], nn.Module] | None = None) -> Network:
    """It measures any BatchNorm statistics on `x`."""
    network = NetworkChoice(name, factory).build(x.shape[1:], 10, classifies=True)
    network.sample_inputs(x)
    return network


def weight_draws(network: Network, draws: int) -> NetworkPredictor:
    return NetworkPredictor(network, 2 * network.initial_weights(draws), Classification)


def predict(predictor: NetworkPredictor, rows: Rows) -> Tensor:
    return classify(predictor, rows.x).mean


def attack(predictor: NetworkPredictor, rows: Rows) -> Tensor:
    return attacks.directions(lambda _: predictor, predictor.draws, rows.x, rows.y).mixture


def contests(digits: Rows, sizes: Sizes) -> Iterator[Contest]:
    def best_size(work: Callable[..., Tensor], networks: list[nn.Module], rows: Rows) -> int:
        def trial(size: int) -> float:
            return min(seconds(partial(work, networks[:2], rows[:512], size)) for _ in range(3))

        return min(sizes.batch_sizes, key=trial)

    def predicting(name: str, draws: NetworkPredictor, nets: list[nn.Module], on: Rows) -> Contest:
        given = nets, on, best_size(plain.predict, nets, on)
        ours, yardstick = partial(predict, draws, on), partial(plain.predict, *given)
        return Contest(name, ours, yardstick, peers.predicting(*given))

    problem = Problem("classification", LENET, rows=len(digits))
    weights, seen = weight_draws(LENET, sizes.draws), digits[: sizes.images]
    networks = plain.lenets(weights)
    yield predicting("predict-weights", weights, networks, seen)
    own_lenet = network_for(digits.x, "own", plain.users_lenet)
    own = predicting("predict-sequential", replace(weights, network=own_lenet), networks, seen)
    yield replace(own, peers={})  # they are those of predict-weights
    dropout = mc_dropout.MCDropout(problem, mc_dropout.Config()).sample(sizes.draws)
    yield predicting("predict-dropout", dropout, plain.lenets(dropout), seen)

    few = digits[: sizes.attacked]
    yardstick = partial(plain.attack, networks, few, best_size(plain.attack, networks, few))
    yield Contest("attack", partial(attack, weights, few), yardstick)
    mixture = partial(attacks._mixture_gradient, lambda _: weights, sizes.draws, few.x, few.y)
    yield Contest("attack-mixture", mixture, yardstick)

    def training(build: Callable[..., Contest], *arguments: object) -> Contest:
        return replace(build(*arguments, sizes.steps), brief=build(*arguments, 2))

    yield training(_descent, "train-ensemble", LENET, plain.lenet, digits, sizes.members)
    yield training(_descent, "train-sequential", own_lenet, plain.lenet, digits, sizes.members)
    yield training(_game, problem, digits)
    yield training(_flows, problem, digits)

    # Digits in the place of photographs: the time depends only on their shape.
    images = digits[: sizes.resnet_images]
    images = Rows(nn.functional.pad(images.x, [2] * 4).repeat(1, 3, 1, 1), images.y)
    draws = weight_draws(network := network_for(images.x, "resnet-8"), sizes.resnet_draws)
    yield predicting(
        "predict-resnet", draws, plain.with_statistics(plain.resnet, draws, images.x), images
    )
    draws = weight_draws(network_for(images.x, "own", plain.users_module), sizes.resnet_draws)
    networks = plain.with_statistics(plain.users_module, draws, images.x)
    yield predicting("predict-module", draws, networks, images)
    with augmenting(shift=2, flip=True):
        yield training(_descent, "train-resnet", network, plain.resnet, images, 1)


def _descent(
    name: str,
    network: Network,
    build: Callable[[], nn.Module],
    rows: Rows,
    members: int,
    steps: int,
) -> Contest:
    config = deep_ensemble.Config(steps=steps, members=members, epsilon=0, learning_rate=1e-3)
    start = network.initial_weights(members)

    def ours() -> Tensor:
        ensemble = deep_ensemble.DeepEnsemble(Problem("classification", network, len(rows)), config)
        ensemble.weights.data.copy_(start)
        torch.manual_seed(0)
        with network.training_mode(True):
            ensemble.fit(TrainingData(rows, Rows()))
        return torch.sub(ensemble.weights.detach(), start)

    others = {"vmap": lambda: peers.train_by_vmap(start, rows, config) - start}
    return Contest(
        name,
        ours,
        lambda: plain.train(build, start, rows, config) - start,
        others if members > 1 else {},
    )


def _game(problem: Problem, rows: Rows, steps: int) -> Contest:
    config = Config(steps=steps, discriminator="paper", decay=False)
    first = build_generator(LENET, config)
    judge = build_discriminator("paper", LENET, batch_statistics=True, normalize=True)

    def ours(generator: nn.Module, discriminator: Any, rows: Rows, config: Config) -> None:
        data = TrainingData(rows, Rows())
        game = Game(config, LENET, generator, discriminator, RealSamples(problem, config, data))
        torch.manual_seed(0)
        game.play(rows, SimpleNamespace(journal=data.journal, record=lambda *_: None))

    def change(play: Callable[..., Any]) -> Tensor:
        play(generator := copy.deepcopy(first), copy.deepcopy(judge), rows, config)
        before, after = (parameters_to_vector(g.parameters()).detach() for g in (first, generator))
        return after - before

    return Contest("train-hypernet", partial(change, ours), partial(change, plain.play))


def _flows(problem: Problem, rows: Rows, steps: int) -> Contest:
    first = MNF(problem, replace(MNF.defaults(problem), steps=steps))

    def change(train: Callable[[MNF], None]) -> Tensor:
        method = copy.deepcopy(first)
        torch.manual_seed(0)
        train(method)
        before, after = (parameters_to_vector(m.parameters()).detach() for m in (first, method))
        return after - before

    ours = partial(change, lambda method: method.fit(TrainingData(rows, Rows())))
    yardstick = partial(plain.train_mnf, rows=rows, same_noise=steps <= 2)
    return Contest("train-mnf", ours, partial(change, yardstick))
