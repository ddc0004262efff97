"""Checks a method against the contract, on three small synthetic tasks."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Literal

import torch
from torch import Tensor, nn

from uqbench.backends.choice import NetworkChoice
from uqbench.backends.module import CUSTOM
from uqbench.base.method import UncertaintyMethod, predicting_function
from uqbench.base.task import Rows, Task
from uqbench.errors import InputError, Unsupported, explain
from uqbench.model.resolve import Classes
from uqbench.model.seeding import isolated
from uqbench.plugins.checks import ADVICE, BASIC, Broken, ContractCheck, Inapplicable


@dataclass(frozen=True)
class Verdict:
    task: str
    check: str
    status: Literal["ok", "failed", "warning", "skipped"]
    message: str = ""


def verify(
    cls: type[UncertaintyMethod],
    settings: Mapping[str, object],
    classes: Classes,
) -> Iterator[Verdict]:
    passed = None
    for name, task in _tasks().items():
        case = ContractCheck(cls, task, settings, classes)
        try:
            _ = case.model
        except InputError:
            raise
        except Unsupported as reason:
            yield Verdict(name, "fit", "skipped", f"the method declines: {reason}")
            continue
        except Exception as error:
            check = "finite outputs" if isinstance(error, FloatingPointError) else "fit"
            yield Verdict(name, check, "failed", f"{explain(error)}. Fix __init__() or fit().")
            continue
        sound = True
        for verdict in _checks(name, case):
            sound &= verdict.status == "ok"
            yield verdict
        if sound and not task.images:
            passed = name, case
    if passed:
        yield _on_another_network(*passed)


def _checks(name: str, case: ContractCheck) -> Iterator[Verdict]:
    is_sound = True
    for method, advice in ADVICE.items():
        check = method.__name__.replace("_", " ")
        if method is ContractCheck.as_in_a_run and not is_sound:  # it would repeat the failure
            continue
        try:
            with isolated(3):
                method(case)
        except Inapplicable:
            continue
        except Exception as error:
            is_sound = False
            yield Verdict(name, check, "failed", f"{_finding(error, case)}. {advice}")
            if method in BASIC:  # every later check would fail for the same reason
                break
        else:
            yield Verdict(name, check, "ok")


class _Unusual(nn.Module):
    """A test network with BatchNorm, a residual branch, and a bias-free head registered first."""

    def __init__(self, outputs: int) -> None:
        super().__init__()
        self.head = nn.Linear(12, outputs, bias=False)
        self.stem, self.norm, self.branch = nn.Linear(2, 12), nn.BatchNorm1d(12), nn.Linear(12, 12)

    def forward(self, x: Tensor) -> Tensor:
        h = self.norm(self.stem(x)).relu()
        outputs: Tensor = self.head(h + self.branch(h).tanh())
        return outputs


def _on_another_network(name: str, case: ContractCheck) -> Verdict:
    """Check the method on `_Unusual`. A failure only warns, as it may target built-in networks."""
    check, other = "any network", replace(case, network=NetworkChoice(CUSTOM, _Unusual))
    try:
        with isolated(3):
            for method in (*BASIC, ContractCheck.same_in_any_batch, ContractCheck.save_and_load):
                method(other)
    except Unsupported as reason:
        return Verdict(name, check, "skipped", f"the method declines: {reason}")
    except Exception as error:
        advice = (
            "The test network has BatchNorm, and its last layer is its first module and has no "
            "bias. Find the last layer through network.head, or in a module() by the order in "
            "which a forward pass calls its layers; or decline other networks with Unsupported."
        )
        return Verdict(name, check, "warning", f"{_finding(error, case)}. {advice}")
    return Verdict(name, check, "ok")


def _finding(error: Exception, case: ContractCheck) -> str:
    return (
        str(error) if isinstance(error, Broken) else explain(error, predicting_function(case.cls))
    )


def _tasks() -> dict[str, Task]:
    with isolated(0):
        labels = torch.arange(260) % 3
        points = 0.5 * torch.randn(260, 2) + torch.tensor([[2.0, 0], [-2, 0], [0, 3]])[labels]
        inputs = torch.randn(260, 2)
        targets = inputs[:, :1] - 2 * inputs[:, 1:] + 0.2 * torch.randn(260, 1)
        images = 0.3 * torch.rand(260, 1, 16, 16)
        images[torch.arange(260), 0, 2 + 5 * labels] = 1

    def task(x: Tensor, y: Tensor, classes: int | None) -> Task:
        rows = Rows(x, y)
        return Task(train=rows[:200], validation=rows[200:220], test=rows[220:], classes=classes)

    tasks = {"regression": task(inputs, targets, None), "classification": task(points, labels, 3)}
    tasks = {name: replace(t, network="mlp-32") for name, t in tasks.items()}
    return tasks | {"images": task(images, labels, 3)}
