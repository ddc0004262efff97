"""A model's predictions as a table in the user's own terms, with one row for each input."""

import logging
import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from uqbench.base.prediction import Probabilities, Regression
from uqbench.base.profile import OWN_DATA
from uqbench.base.settings import override
from uqbench.data.config import DataConfig
from uqbench.data.preprocessor import Preprocessor, Source
from uqbench.errors import InputError, unknown
from uqbench.files import as_text
from uqbench.model.fitted import FittedMethod
from uqbench.model.seeding import derive_seed, isolated
from uqbench.model.text import tokens_for

logger = logging.getLogger("uqbench")
_BLOCK = 20_000  # rows whose draws are held at once
_READING = ("missing", "not_missing", "decimal", "dayfirst", "encoding", "sheet")
_IN_UNITS = r"(prediction|std|spread_std|(conformal_)?(low|high))(_\d+)?"


def answers(
    model: FittedMethod,
    data: Source,
    level: float,
    draws: int | None,
    seed: int,
    settings: Mapping[str, object],
) -> pd.DataFrame:
    limit, network = _threshold(model, level), model.method.problem.network
    preprocessor = model.preprocessor or Preprocessor.for_shape(network.data_shape)
    found = preprocessor.read(data, _reading(settings))
    inputs, files = found.inputs, found.files
    if network.reads_text:
        x, flags = tokens_for(network, inputs)
    else:
        x, flags = preprocessor.encode(inputs), preprocessor.flags(inputs)
    parts = []
    for warning in preprocessor.range_warnings(inputs):
        logger.warning("%s", warning)
    for block in x.split(_BLOCK):
        with isolated(derive_seed(seed)):  # every block uses the same draws
            result = model.predict_encoded(block, draws)
        if isinstance(result, Regression):
            part = _quantities(result, level, limit)
        else:
            part = _classes(result, model.classes, limit)
        parts.append(part.assign(**{f"score_{k}": v.numpy() for k, v in result.scores.items()}))
    table = pd.concat(parts, ignore_index=True)
    table["flags"] = flags
    if files:
        table = (
            table.set_axis(list(found.readable))
            .reindex(range(len(files)))
            .fillna({"flags": "unreadable"})
        )
        root = Path(str(data)) if Path(str(data)).is_dir() else files[0].parent
        names = [file.relative_to(root).as_posix() for file in files]
        table.insert(0, "file", [name.encode(errors="replace").decode() for name in names])
    else:
        table.insert(0, "row", np.arange(1, len(table) + 1))
    if flagged := int(table["flags"].ne("").sum()):
        logger.warning("%d of %d rows are flagged; see the column 'flags'", flagged, len(table))
    return table


def as_csv(table: pd.DataFrame) -> str:
    shown = table.copy()
    for name, values in table.items():
        if name in ("file", "prediction", "set") and values.dtype != float:
            shown[name] = values.map(lambda one: as_text(str(one)), na_action="ignore")
        elif re.fullmatch(_IN_UNITS, str(name)):  # to five digits of the uncertainty
            stds = table.filter(regex="^std")
            least = stds.where(stds > 0, 1e-12).min().min()
            rounded = values.round(4 - math.floor(math.log10(least)))
            shown[name] = rounded.map("{:.15g}".format, na_action="ignore")
    return shown.to_csv(index=False, float_format="%.6g", lineterminator="\n")


def _threshold(model: FittedMethod, level: float) -> float | None:
    if not 0 < level < 1:
        raise InputError(f"the level must lie between 0 and 1, as 0.9 does, not {level:g}")
    if not model.thresholds:
        logger.info("only `uqbench export` sets conformal thresholds, and this model has none")
        return None
    if level not in model.thresholds:
        levels = ", ".join(map(str, model.thresholds))
        raise InputError(f"the model has conformal thresholds for the levels {levels}, not {level}")
    if math.isinf(model.thresholds[level]):
        logger.warning(
            "too few rows were held out for the level %s, so its conformal predictions cover "
            "everything",
            level,
        )
    return model.thresholds[level]


def _reading(settings: Mapping[str, object]) -> DataConfig:
    names = {f"{OWN_DATA}.{name}": name for name in _READING}
    if mistyped := settings.keys() - names.keys():
        raise unknown("setting of predict", min(mistyped), names)
    return override(DataConfig(), {names[k]: v for k, v in settings.items()}, OWN_DATA)


def _classes(
    result: Probabilities, names: Sequence[str] | None, limit: float | None
) -> pd.DataFrame:
    probs = result.mean.numpy()
    labels = np.array(names or [str(label) for label in range(probs.shape[1])], object)
    columns = {"prediction": _typed(labels)[probs.argmax(1)]}
    columns |= {f"p_{label}": values for label, values in zip(labels, probs.T, strict=True)}
    if limit is not None:
        # An empty set is no answer, and adding the likeliest class can only add coverage.
        members = (1 - probs <= limit) | (probs == probs.max(1, keepdims=True))
        columns["set"] = np.array([" | ".join(labels[row]) for row in members], object)
        columns["set_size"] = members.sum(1)
    columns |= {name: getattr(result, name).numpy() for name in ("entropy", "mutual_information")}
    return pd.DataFrame(columns)


def _typed(names: NDArray[Any]) -> NDArray[Any]:
    """Convert class names back to integers or booleans, if that is what they all were."""
    if {*names} == {"False", "True"}:
        return np.array([name == "True" for name in names], object)
    if all(re.fullmatch(r"0|-?[1-9]\d*", name) for name in names):
        return np.array([int(name) for name in names], object)
    return names


def _quantities(result: Regression, level: float, limit: float | None) -> pd.DataFrame:
    mean, std = result.mean, result.total_std
    low, high = result.quantiles(torch.tensor([1 - level, 1 + level], dtype=torch.float64) / 2)
    columns = {"prediction": mean, "std": std, "spread_std": result.spread_std}
    columns |= {"low": low, "high": high}
    if limit is not None:
        reach = limit * std.clamp(min=1e-12)
        columns |= {"conformal_low": mean - reach, "conformal_high": mean + reach}
    suffixes = [f"_{output}" for output in range(mean.shape[1])] if mean.shape[1] > 1 else [""]
    return pd.DataFrame(
        {
            name + s: values[:, i].numpy()
            for i, s in enumerate(suffixes)
            for name, values in columns.items()
        }
    )
