"""A benchmark suite for neural-network uncertainty methods.

The public API is the names in `__all__` and the modules `attacks`, `metrics` and `plotting`.
Names load on first use, so that `uqbench --help` does not wait for torch.
"""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

__version__ = "0.1.0"

# In a checkout, methods/, benchmarks/ and datasets/ lie beside this package rather than in it.
_root = Path(__file__).resolve().parent.parent
if (_root / "run_all.py").is_file() and (_root / "methods").is_dir():
    __path__.append(str(_root))

_EXPORTS = {
    "_api": ["Results", "compare", "fit", "load"],
    "_benchmark": ["Benchmark", "BenchmarkConfig", "Evaluation", "Score"],
    "_data": ["Rows", "Task"],
    "_dataset": ["Dataset", "RemoteFile"],
    "_errors": ["InputError", "Unsupported"],
    "_fitted": ["FittedMethod"],
    "_gate.check": ["check"],
    "_gate.report": ["GateReport"],
    "_journal": ["Journal"],
    "_likelihood": ["Likelihood"],
    "_method": ["Problem", "TrainingData", "UncertaintyMethod", "WeightDistribution"],
    "_networks.base": ["Network"],
    "_networks.layered": ["Layer", "LayeredNetwork"],
    "_networks.predictor": ["NetworkPredictor"],
    "_prediction": [
        "Classification",
        "Prediction",
        "Predictor",
        "Probabilities",
        "Regression",
        "classify",
        "regress",
    ],
    "_profiles": ["Profile"],
    "_training": ["Batch", "TrainingConfig", "batches", "minimize"],
}
_HOMES = {name: f"uqbench.{module}" for module, names in _EXPORTS.items() for name in names}

__all__ = [
    "Batch",
    "Benchmark",
    "BenchmarkConfig",
    "Classification",
    "Dataset",
    "Evaluation",
    "FittedMethod",
    "GateReport",
    "InputError",
    "Journal",
    "Layer",
    "LayeredNetwork",
    "Likelihood",
    "Network",
    "NetworkPredictor",
    "Prediction",
    "Predictor",
    "Probabilities",
    "Problem",
    "Profile",
    "Regression",
    "RemoteFile",
    "Results",
    "Rows",
    "Score",
    "Task",
    "TrainingConfig",
    "TrainingData",
    "UncertaintyMethod",
    "Unsupported",
    "WeightDistribution",
    "batches",
    "check",
    "classify",
    "compare",
    "fit",
    "load",
    "minimize",
    "regress",
]

if TYPE_CHECKING:
    from uqbench._api import Results, compare, fit, load
    from uqbench._benchmark import Benchmark, BenchmarkConfig, Evaluation, Score
    from uqbench._data import Rows, Task
    from uqbench._dataset import Dataset, RemoteFile
    from uqbench._errors import InputError, Unsupported
    from uqbench._fitted import FittedMethod
    from uqbench._gate.check import check
    from uqbench._gate.report import GateReport
    from uqbench._journal import Journal
    from uqbench._likelihood import Likelihood
    from uqbench._method import Problem, TrainingData, UncertaintyMethod, WeightDistribution
    from uqbench._networks.base import Network
    from uqbench._networks.layered import Layer, LayeredNetwork
    from uqbench._networks.predictor import NetworkPredictor
    from uqbench._prediction import (
        Classification,
        Prediction,
        Predictor,
        Probabilities,
        Regression,
        classify,
        regress,
    )
    from uqbench._profiles import Profile
    from uqbench._training import Batch, TrainingConfig, batches, minimize
else:

    def __getattr__(name: str) -> object:
        if name in ("attacks", "metrics", "plotting"):
            return import_module(f"uqbench.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module 'uqbench' has no attribute {name!r}")
        return getattr(import_module(_HOMES[name]), name)

    def __dir__() -> list[str]:
        return __all__
