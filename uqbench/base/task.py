"""Labelled examples, and the task that a data set builds from them."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any, Literal, Self, overload

import torch
from torch import Tensor

from uqbench.base.generators import seeded_beside_torch
from uqbench.base.torch_data import is_torch_data, read_torch_data
from uqbench.errors import InputError, explain

Kind = Literal["classification", "regression"]
Transform = Callable[[Tensor], Tensor]
_PARTS = ("train", "validation", "test")


@dataclass(frozen=True)
class Rows:
    """Inputs `x` [n, ...] with class indices `y` [n] or regression targets `y` [n, outputs].

    Indexing with an integer returns one `(x, y)` pair, so `DataLoader(rows)` works.
    """

    x: Tensor = field(default_factory=lambda: torch.empty(0))
    y: Tensor = field(default_factory=lambda: torch.empty(0))

    def __len__(self) -> int:
        return len(self.x)

    @overload
    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]: ...
    @overload
    def __getitem__(self, index: slice | Tensor) -> "Rows": ...
    def __getitem__(self, index: Any) -> Any:
        x, y = self.x[index], self.y[index]
        return (x, y) if isinstance(index, Integral) else Rows(x, y)

    def to(self, device: str | torch.device) -> "Rows":
        """Return a copy on `device`. uint8 inputs are treated as pixels and scaled to 0..1."""
        x = self.x.to(device, torch.float32, copy=True)
        if self.x.dtype == torch.uint8:
            x /= 255
        dtype = torch.float32 if self.y.is_floating_point() else torch.int64
        return Rows(x, self.y.to(device, dtype, copy=True))


@dataclass(frozen=True, kw_only=True)
class Task:
    """One split of a data set. A data set that is used only for evaluation leaves `train` empty.

    `train`, `validation` and `test` may each be a torch `Dataset` or `DataLoader` instead of
    `Rows`, and are then read into memory once. If their targets are integers and `classes` is not
    set, the number of classes is inferred from the targets.
    """

    name: str = ""
    """The data set's name, which the runner fills in."""
    train: Rows = field(default_factory=Rows)
    validation: Rows = field(default_factory=Rows)
    """Held-out rows that a fit may use for model selection."""
    test: Rows = field(default_factory=Rows)
    """The rows that benchmarks score."""
    texts: Sequence[str] = ()
    """Where the inputs are text: each part's `x` [n] holds places in this list."""
    has_tokens: bool = False
    """Whether a text network's tokens have taken the place of the texts; the runner sets it."""
    truth: Tensor | None = None
    """The true log-probabilities of the test rows' classes, [n, classes], where they are known."""
    test_groups: Tensor | None = None
    """Each test row's group, [n], for data whose groups must not be divided by a split."""
    test_times: Tensor | None = None
    """Each test row's time, [n], for data that must be split chronologically."""
    classes: int | None = None
    """The number of classes, or None for regression."""
    network: str | None = None
    """The main network's name. Defaults to `lenet` for images and `mlp-100` for other inputs."""
    noise_std: float | None = None
    """Standard deviation of the observation noise in the targets' units, if it is known."""
    standardize: bool = True
    """Whether to standardise features and regression targets. Images are never standardised."""
    shift: int = 0
    """Maximum random translation of each training image, in pixels along each axis."""
    flip: bool = False
    """Whether to flip each training image horizontally with probability 0.5."""
    augment: Transform | None = None
    """A random transform of each training batch of inputs, which must preserve the shape.

    The transform receives images in 0..1, after any `shift` and `flip`. It receives other inputs
    after standardisation.
    """
    select: bool = False
    """Whether to select settings, and the noise or temperature, on the validation rows."""
    refit: bool = True
    """With `select`, whether the final fit trains on the validation rows too."""
    effort: float = 1.0
    """With `select`, the factor that scales each candidate's `steps` and `batch_size`."""
    class_rows: Mapping[str, int] = field(default_factory=dict)
    """The number of rows of each class in the whole data set, by class name in label order."""
    showcase: int = 0
    """Index of the test row that is shown by benchmarks that plot a single example."""
    recipe: str | None = None
    """Text that identifies the data in baselines, if their exact values depend on the machine."""
    checkpoint_overlap: str = ""
    """If not empty, the reason why a pretrained checkpoint has probably seen the test rows."""
    notes: tuple[str, ...] = ()
    """Notes on what the loader assumed, changed or dropped. The run and its report show them."""
    warnings: tuple[str, ...] = ()
    """Warnings about anything that may bias the results."""

    def __post_init__(self) -> None:
        given = {name: getattr(self, name) for name in _PARTS}
        read = {
            name: _read(part, name) for name, part in given.items() if not isinstance(part, Rows)
        }
        for name, rows in read.items():
            object.__setattr__(self, name, rows)
        if (
            read
            and self.classes is None
            and not any(r.y.is_floating_point() for r in read.values())
        ):
            labels = torch.cat([rows.y for name in _PARTS if len(rows := getattr(self, name))])
            object.__setattr__(self, "classes", int(labels.max()) + 1)

    @property
    def kind(self) -> Kind:
        return "regression" if self.classes is None else "classification"

    @property
    def images(self) -> bool:
        """Whether inputs are images, [n, channels, height, width]."""
        return (self.train if len(self.train) else self.test).x.ndim == 4

    def to(self, device: str | torch.device) -> Self:
        """Return a copy with float inputs on `device`."""
        train, validation, test = (r.to(device) for r in (self.train, self.validation, self.test))
        return replace(self, train=train, validation=validation, test=test)


def _read(source: object, part: str) -> Rows:
    if not is_torch_data(source):
        raise InputError(
            f"a task's {part} must be Rows(x, y), a torch Dataset or a DataLoader, not "
            f"{type(source).__name__}"
        )
    x, y = read_torch_data(source, f"the task's {part} set")
    x = x[:, None] if x.ndim == 1 else x
    if y.is_floating_point():
        return Rows(x, y.reshape(len(y), -1))
    return Rows(x, y.long().squeeze(1) if y.ndim == 2 else y.long())


def augmented_changes(task: Task) -> Tensor:
    """What `task.augment` adds to the first few training rows, under fixed seeds."""
    assert task.augment
    x, samples = task.train[:4].to("cpu").x, []
    with torch.random.fork_rng(devices=[]), seeded_beside_torch(0):
        torch.default_generator.manual_seed(0)
        for _ in range(32):
            try:
                samples.append(sample := task.augment(x.clone()))
            except Exception as error:
                raise InputError(
                    f"augment fails on a batch of shape {list(x.shape)}: {explain(error)}; it "
                    "receives a tensor of floats, so leave out any ToTensor"
                ) from error
            if not isinstance(sample, Tensor) or sample.shape != x.shape:
                found = list(sample.shape) if isinstance(sample, Tensor) else type(sample).__name__
                raise InputError(
                    f"augment must keep the shape {list(x.shape)}, but returned {found}"
                )
    return torch.stack(samples) - x


def task_digest(task: Task) -> str:
    """A SHA-256 of the task's rows and of the facts that decide how they are used."""
    facts = (task.classes, task.noise_std, task.standardize, task.showcase)
    augmentation = (task.shift, task.flip) if task.shift or task.flip else ()
    # A classifier's selection shows in its settings, so baselines from without it still apply.
    selects = task.select and task.kind == "regression"
    digest = hashlib.sha256(repr(facts + augmentation).encode() + (b"select" if selects else b""))
    for rows in (task.train, task.validation, task.test):
        for tensor in (rows.x, rows.y):
            digest.update(f"{tensor.dtype}{tuple(tensor.shape)}".encode())
            digest.update(tensor.detach().cpu().numpy().tobytes())
    if task.augment is not None and len(task.train):  # coarsely, since CPUs round differently
        changes = augmented_changes(task).double().flatten(1).square().mean(1)
        digest.update(" ".join(f"{value:.3g}" for value in (changes + 1e-8).tolist()).encode())
    if task.truth is not None and len(task.test):
        digest.update(task.truth.numpy(force=True).tobytes())
    return digest.hexdigest()
