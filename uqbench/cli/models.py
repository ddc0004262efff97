"""`uqbench export` and `uqbench predict`."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from uqbench.cli.options import DataDir, Device, Plugins, ResultsFolder, assignments

OwnNetwork = Annotated[
    str | None,
    Option(
        metavar="FILE.py:function",
        help="Your own network, if the model uses one; or hf:FOLDER, if that folder has moved.",
    ),
]


def export(
    folder: ResultsFolder,
    method: Annotated[str, Option(metavar="NAME", help="The method or label to refit.")],
    out: Annotated[Path, Option(metavar="FILE", help="The model file to write.")],
    data: Annotated[
        Path | None, Option(metavar="PATH", help="The path of the run's data, if they have moved.")
    ] = None,
    dataset: Annotated[
        str | None, Option(metavar="NAME", help="The training set, if the run had several.")
    ] = None,
    plugins: Plugins = None,
    network: OwnNetwork = None,
    data_dir: DataDir = None,
    device: Device = "cpu",
    include_data: Annotated[
        bool, Option("--include-data", help="Allow saving a method that stores its training rows.")
    ] = False,
) -> None:
    """Refit one method of a run, and save it as a model for `predict`."""
    from uqbench.files import require_writable
    from uqbench.model.sharing import require_model_or_free
    from uqbench.plugins.registry import Registry
    from uqbench.results.folder import Folder
    from uqbench.runner.export import Refit
    from uqbench.runner.machine import available_devices, choose_device
    from uqbench.runner.resources import data_folder

    manifest = Folder(folder.expanduser()).require_manifest()
    refit = Refit(manifest, method, dataset, Registry(plugins or []))
    require_model_or_free(out := out.expanduser())
    require_writable(out.parent, "model's")
    device = choose_device(device, available_devices())
    model = refit.model(data, data_folder(data_dir), network, device, include_data)
    model.save(out, include_data=include_data)
    code = [word for file in plugins or [] for word in ("--plugin", str(file))]
    code += ["--network", network] if network and ".py:" in network else []
    print(f"Wrote {out}. To use it: {shlex.join(['uqbench', 'predict', str(out), 'FILE', *code])}")


def predict(
    model: Annotated[Path, Argument(metavar="MODEL", help="A model file that `export` wrote.")],
    file: Annotated[
        Path,
        Argument(
            metavar="FILE",
            help="The inputs: a table, an .npz file, an image or a folder of images.",
        ),
    ],
    level: Annotated[
        float, Option(metavar="SHARE", help="The target coverage of intervals and conformal sets.")
    ] = 0.9,
    draws: Annotated[
        int | None,
        Option(
            metavar="N",
            min=1,
            max=10_000,
            help="The number of draws to average over: 100, or 10 of a whole transformer.",
        ),
    ] = None,
    seed: Annotated[int, Option(metavar="N", help="The random seed for the draws.")] = 0,
    settings: Annotated[
        list[str] | None,
        Option(
            "--set",
            metavar="NAME=VALUE",
            help="A setting for reading FILE, such as own-data.dayfirst=true.",
        ),
    ] = None,
    plugins: Plugins = None,
    network: OwnNetwork = None,
    device: Device = "cpu",
) -> None:
    """Print a saved model's predictions and their uncertainty, as CSV."""
    from uqbench import api
    from uqbench.model.answers import as_csv

    fitted = api.load(model.expanduser(), network=network, device=device, plugins=plugins or [])
    reading = assignments(settings)
    table = api.predict(fitted, file, level=level, draws=draws, seed=seed, settings=reading)
    sys.stdout.write(as_csv(table))
