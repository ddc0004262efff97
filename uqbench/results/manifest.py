"""The manifest of a results folder: what was run, where each result came from, and the files."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict
from typing import Annotated, Any, NamedTuple

import pydantic

from uqbench.base.fit_spec import Changes, FitSpec, Tuning
from uqbench.base.names import NAME_PATTERN
from uqbench.base.reporting import Headline, Metric

FORMAT, FORMAT_VERSION = "uqbench-results", 3
Name = Annotated[str, pydantic.StringConstraints(pattern=NAME_PATTERN)]
# A manifest may come from anyone, so it can name only the kinds of file that uqbench writes.
_FILE = r"^(figures/|tables/)?[A-Za-z0-9][A-Za-z0-9_.+-]*\.(csv|html|md|pdf|png|tex)$"
FileName = Annotated[str, pydantic.StringConstraints(pattern=_FILE)]


class Cell(NamedTuple):
    """One method and seed in one benchmark: the unit that succeeds, is skipped or fails."""

    benchmark: str
    dataset: str
    split: int
    method: str
    seed: int

    def __str__(self) -> str:
        split = f", split {self.split}" if self.split else ""
        return f"{self.benchmark}: {self.method} on {self.dataset}{split}, seed {self.seed}"


class Environment(pydantic.BaseModel):
    commit: str | None
    versions: dict[str, str]
    hardware: dict[str, str]

    @property
    def machine(self) -> str:
        """The kind of machine, within which costs can be compared."""
        return ", ".join(value for value in self.hardware.values() if value != "cpu")


class Origin(pydantic.BaseModel):
    """Where a job ran, and the hash of the code that it ran."""

    environment: str
    """A key of the manifest's `environments`."""
    source: str


class _AboutCell(pydantic.BaseModel):
    benchmark: Name
    dataset: Name
    split: int
    method: Name
    seed: int

    @property
    def cell(self) -> Cell:
        return Cell(self.benchmark, self.dataset, self.split, self.method, self.seed)


class Outcome(_AboutCell):
    """A skip, a failure or a warning."""

    reason: str


class Completed(_AboutCell):
    fit: Origin
    score: Origin


class Protocol(pydantic.BaseModel):
    """Everything that must be equal for two runs of a benchmark to be comparable."""

    settings: dict[str, Any]
    data: dict[Name, str]
    networks: dict[Name, str]
    network_revisions: dict[Name, int | str] = {}
    """The network's revision, by data set. A missing entry means revision 1."""
    references: dict[Name, FitSpec] = {}
    """The fit that the others are measured against, by data set."""


class BenchmarkRecord(pydantic.BaseModel):
    protocol: Protocol
    tables: list[Name]
    headlines: list[Headline] | None = None
    also_gated: list[Headline] = []
    display_order: float | None = None
    """`headlines`, `also_gated` and `display_order` are copied from the benchmark's class."""


class Look(pydantic.BaseModel):
    """A method's display attributes, copied from its class."""

    built_in: bool = False
    display_name: str | None = None
    figure_color: str | None = None
    figure_marker: str | None = None
    marker_place: pydantic.NonNegativeInt | None = None
    """A built-in method's place in the cycle of markers, which is the same in every folder."""
    display_order: float = 100
    reference_kind: str = ""
    notes: dict[str, str] = {}
    """The qualifier shown after the method's name, by data set."""


class Sweep(pydantic.BaseModel):
    """Marks a label as one point of a sweep."""

    of: Name
    settings: Annotated[
        list[Annotated[str, pydantic.Field(pattern=r"^\w+$")]], pydantic.Field(min_length=1)
    ]


class MethodRecord(pydantic.BaseModel):
    """A label's `FitSpec` on each data set. Each field of the spec is stored by data set."""

    method: str
    settings: dict[str, Changes]
    candidates: dict[str, list[Changes]] = {}
    teachers: dict[str, FitSpec] = {}
    tuning: dict[str, Tuning] = {}
    look: Look | None = None
    sweep: Sweep | None = None

    @pydantic.model_validator(mode="after")
    def _is_well_formed(self) -> "MethodRecord":
        for settings in self.settings.values():
            if self.sweep and not settings.keys() >= set(self.sweep.settings):
                raise ValueError("a swept setting has no value")
        return self

    @property
    def fits(self) -> dict[str, FitSpec]:
        return {
            dataset: FitSpec(
                self.method,
                settings,
                self.candidates.get(dataset, []),
                self.teachers.get(dataset),
                tuning=self.tuning.get(dataset),
            )
            for dataset, settings in self.settings.items()
        }

    def set_fits(self, fits: Mapping[str, FitSpec]) -> None:
        ordered = [(dataset, fits[dataset]) for dataset in sorted(fits)]
        self.settings = {dataset: fit.settings for dataset, fit in ordered}
        self.candidates = {dataset: fit.candidates for dataset, fit in ordered if fit.candidates}
        self.teachers = {dataset: fit.teacher for dataset, fit in ordered if fit.teacher}
        self.tuning = {dataset: fit.tuning for dataset, fit in ordered if fit.tuning}


class _Rows(pydantic.BaseModel):
    train: pydantic.NonNegativeInt
    validation: pydantic.NonNegativeInt
    test: pydantic.NonNegativeInt


class _DatasetRecord(pydantic.BaseModel):
    settings: dict[str, Any] = {}
    sha256: Annotated[list[str], pydantic.Field(min_length=1)]
    rows: _Rows = _Rows(train=0, validation=0, test=0)
    notes: list[str] = []
    warnings: list[str] = []
    location: str = ""
    display_name: str = ""


def _check_dataset(record: dict[str, Any]) -> dict[str, Any]:
    _DatasetRecord.model_validate(record)
    return record


class Manifest(pydantic.BaseModel):
    format: str = FORMAT
    format_version: int = FORMAT_VERSION
    profile: str
    budget: str
    seeds: list[int]
    commands: list[str] = []
    """The commands that reproduce the folder, in order."""
    revisions: dict[Name, int | str] = {}
    """The revision of every plug-in that was used, including teachers and references."""
    datasets: dict[Name, Annotated[dict[str, Any], pydantic.AfterValidator(_check_dataset)]] = {}
    benchmarks: dict[Name, BenchmarkRecord] = {}
    methods: dict[Name, MethodRecord] = {}
    metrics: dict[str, Metric] = {}
    environments: dict[str, Environment] = {}
    completed: list[Completed] = []
    skips: list[Outcome] = []
    failures: list[Outcome] = []
    """Failed cells.

    If a failed or skipped cell is also completed, its rows are from an earlier run.
    """
    warnings: list[Outcome] = []
    """Warnings that the methods of completed cells recorded during training."""
    files: dict[FileName, str] = {}
    """The files that uqbench wrote, with their checksums."""

    @pydantic.model_validator(mode="after")
    def _describes_its_results(self) -> "Manifest":
        for one in self.completed:
            benchmark, method = self.benchmarks.get(one.benchmark), self.methods.get(one.method)
            if not (
                benchmark
                and method
                and one.dataset in self.datasets
                and one.dataset in method.settings.keys() & benchmark.protocol.networks.keys()
                and {one.fit.environment, one.score.environment} <= self.environments.keys()
            ):
                raise ValueError(f"the manifest does not describe the result {one.cell}")
        return self

    def cells(self) -> set[Cell]:
        """All cells that were attempted, whether they completed, were skipped or failed."""
        return self.completed_cells() | {one.cell for one in (*self.skips, *self.failures)}

    def completed_cells(self) -> set[Cell]:
        return {one.cell for one in self.completed}

    def metric(self, name: str) -> Metric:
        return self.metrics.get(name, Metric())

    def scored_rows(self, benchmark: str, dataset: str) -> int:
        """The number of a data set's test rows that a benchmark scores, or 0 if it is not recorded.

        A benchmark that limits the number of rows does so with a setting named `images`.
        """
        rows = self.datasets.get(dataset, {}).get("rows", {}).get("test", 0)
        record = self.benchmarks.get(benchmark)
        limit = record.protocol.settings.get("images") if record else None
        return int(min(rows, limit) if isinstance(limit, int) else rows)

    def scores_validation_rows(self, dataset: str) -> bool:
        """Whether the data set's `score_on` setting replaced its test rows with validation rows."""
        return bool(
            self.datasets.get(dataset, {}).get("settings", {}).get("score_on") == "validation"
        )

    def used_environments(self) -> list[Environment]:
        """The environments that produced the results, the most common first."""
        counts = Counter(origin.environment for c in self.completed for origin in (c.fit, c.score))
        return [self.environments[key] for key, _ in counts.most_common()]


def to_json(document: pydantic.BaseModel, line_by_line: Iterable[str] = ()) -> bytes:
    """Serialise to JSON. The lists in `line_by_line` get one line per item, for readable diffs."""
    parts = []
    for key, value in document.model_dump(mode="json").items():
        text = json.dumps(value, indent=1)
        if key in line_by_line and value:
            text = "[\n " + ",\n ".join(map(json.dumps, value)) + "\n]"
        parts.append(f"{json.dumps(key)}: {text}")
    return ("{\n " + ",\n".join(parts).replace("\n", "\n ") + "\n}\n").encode()


def differences(old: Any, new: Any, path: str = "") -> Iterator[str]:
    """Each place where two fits or JSON values differ, as `path: old -> new`."""
    if isinstance(old, pydantic.BaseModel):
        old, new = old.model_dump(), new.model_dump()
    if isinstance(old, FitSpec) and isinstance(new, FitSpec):
        yield from _fit_differences(old, new, path)
    elif isinstance(old, Mapping) and isinstance(new, Mapping):
        for key in sorted({*old, *new}):
            inner = f"{path}.{key}" if path else key
            yield from differences(old.get(key, "absent"), new.get(key, "absent"), inner)
    elif old != new:
        yield f"{path}: {old} -> {new}"


def _fit_differences(old: FitSpec, new: FitSpec, path: str) -> Iterator[str]:
    """Differences between two fits, with settings named as users name them."""
    whose = f"{path}'s " if path else ""
    if old.method != new.method:
        yield f"{path or 'method'}: {old.method} -> {new.method}"
        return
    yield from differences(old.settings, new.settings, path)
    yield from differences(old.candidates, new.candidates, f"{whose}candidates")
    was, now = (asdict(fit.tuning) if fit.tuning else "none" for fit in (old, new))
    yield from differences(was, now, f"{whose}tuning")
    was, now = (fit.teacher.method if fit.teacher else "none" for fit in (old, new))
    if was != now:
        yield f"{whose}teacher: {was} -> {now}"
    elif old.teacher and new.teacher:
        yield from _fit_differences(old.teacher, new.teacher, f"{whose}teacher {was}")
