"""Records how an adversarial game goes, and warns if it ends in a collapse."""

from collections.abc import Callable, Mapping

import torch
from torch import Tensor

from uqbench import Classification, Journal, Predictor, TrainingData

POINTS, DRAWS, ROWS = 20, 6, 500
# Below these the draws are one function for any purpose: a total variation distance between
# class probabilities, and a standard deviation in standardised units.
_LEAST_DISAGREEMENT = {True: 1e-4, False: 0.005}


class Watch:
    """Measures fixed draws on validation rows, or on training rows where there are none."""

    def __init__(self, data: TrainingData, steps: int, draw: Callable[[], Predictor]) -> None:
        self.draw = draw
        self.journal: Journal = data.journal
        self.rows = (data.validation if len(data.validation) else data.train)[:ROWS]
        self.classifies = not self.rows.y.is_floating_point()
        self.steps = {max(steps * point // POINTS, 1) for point in range(1, POINTS + 1)}

    @torch.no_grad()
    def record(self, step: int, losses: Mapping[str, Tensor]) -> None:
        if step not in self.steps:
            return
        if not all(loss.isfinite() for loss in losses.values()):
            raise FloatingPointError(f"the adversarial game diverged before step {step}")
        prediction, y = self.draw()(self.rows.x), self.rows.y
        if isinstance(prediction, Classification):
            probs = prediction.logits.softmax(-1)
            values = {
                "accuracy": (probs.mean(0).argmax(-1) == y).float().mean(),
                "disagreement": (probs - probs.mean(0)).abs().sum(-1).mean() / 2,
            }
        else:
            values = {
                "rmse": (prediction.mean - y).square().mean().sqrt(),
                "disagreement": prediction.spread_std.mean(),
            }
        self.journal.record(step, **{k: float(v) for k, v in {**losses, **values}.items()})

    def judge(self) -> None:
        curves: dict[str, list[float]] = {}
        for _, name, value in self.journal.curves:
            curves.setdefault(name, []).append(value)
        if (spread := curves["disagreement"][-1]) < _LEAST_DISAGREEMENT[self.classifies]:
            self.journal.warn(f"the draws collapsed onto one function (disagreement {spread:.1g})")
        if self.classifies:
            accuracy, best = curves["accuracy"][-1], max(curves["accuracy"])
            guessing = float(self.rows.y.bincount().max()) / len(self.rows)
            if accuracy < best - 0.1:
                self.journal.warn(f"accuracy collapsed from {best:.0%} to {accuracy:.0%}")
            elif accuracy < guessing + 0.1 * (1 - guessing):
                self.journal.warn(
                    f"it ends with an accuracy of {accuracy:.0%} on the {len(self.rows)} rows of "
                    f"its training curves, where guessing the commonest class gives {guessing:.0%}"
                )
        elif (error := curves["rmse"][-1]) > 1.5 * float(self.rows.y.std(correction=0)):
            self.journal.warn(f"the game diverged: the standardised RMSE is {error:.1f}")
