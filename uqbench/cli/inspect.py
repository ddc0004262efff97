"""`uqbench list`, `uqbench data` and `uqbench cache`."""

import textwrap
from typing import Annotated, Any

from typer import Argument, Option

from uqbench.cli.options import CacheDir, DataDir, Plugins
from uqbench.errors import InputError


def list_plugins(
    profile: Annotated[
        str, Option(metavar="NAME", help="Show the default settings of this profile.")
    ] = "quick",
    plugins: Plugins = None,
) -> None:
    """Show methods, benchmarks, data sets, networks and profiles."""
    from uqbench.backends.architectures import default_network, families
    from uqbench.backends.layered import LayeredNetwork
    from uqbench.base.method import Problem
    from uqbench.base.profile import preset
    from uqbench.base.settings import NoConfig, config_class, override
    from uqbench.plugins.registry import Registry

    registry = Registry(plugins or [], for_jobs=False)
    chosen = registry.profile(profile)
    on_images = LayeredNetwork(default_network(images=True), (1, 28, 28), 10)
    on_features = LayeredNetwork(default_network(images=False), (1,), 1)
    digits = Problem("classification", on_images, 55_000, chosen.budget)
    toy = Problem("regression", on_features, 20, chosen.budget, 0.15)
    print("Methods")
    for cls in (method.cls for method in registry.methods.values()):
        on_digits = override(cls.defaults(digits), preset(chosen, cls), cls.name)
        _show(cls, {"images": on_digits, "toy": cls.defaults(toy)})
    print("\nBenchmarks")
    for kind in (benchmark.cls for benchmark in registry.benchmarks.values()):
        _show(kind, {"settings": override(kind.defaults(chosen), preset(chosen, kind), kind.name)})
    print("\nData sets")
    for dataset in registry.datasets.values():
        _show(dataset.cls, {"settings": (config_class(dataset.cls) or NoConfig)()})
    print("\nNetworks")
    for family in families():
        print(f"  {', '.join(family.NAMES)}: {(family.__doc__ or '').partition(chr(10))[0]}")
    print("  FILE.py:function: A function of your own that returns an nn.Module.")
    print("\nProfiles")
    for one in registry.profiles.values():
        benchmarks = ", ".join(registry.benchmarks.run_by(one.name))
        print(f"  {one.name}: {one.dataset} at the {one.budget} budget; {benchmarks}")


def _show(cls: Any, configs: dict[str, object]) -> None:
    from uqbench.base.settings import as_json

    print(f"  {cls.name}: {(cls.__doc__ or '').strip().partition(chr(10))[0]}")
    for heading, config in configs.items():
        values = {
            name: ",".join(map(str, value)) if isinstance(value, list) else value
            for name, value in as_json(config).items()
        }
        if text := " ".join(f"{name}={value}" for name, value in values.items()):
            indents = f"      {heading}: ", " " * 8
            print(
                textwrap.fill(
                    text,
                    100,
                    initial_indent=indents[0],
                    subsequent_indent=indents[1],
                    break_on_hyphens=False,
                )
            )


def data(
    names: Annotated[list[str], Argument(metavar="NAME...", help="As mnist notmnist.")],
    data_dir: DataDir = None,
    plugins: Plugins = None,
) -> None:
    """Download data sets and verify their checksums."""
    from uqbench.plugins.registry import Registry
    from uqbench.runner.datasets import Datasets
    from uqbench.runner.resources import data_folder

    registry = Registry(plugins or [])
    datasets = Datasets(registry, {}, data_folder(data_dir))
    for name in [registry.datasets[name].cls.name for name in names]:
        task = datasets.splits(name)[0].task
        print(
            f"{name}: verified; {len(task.train):,} training, {len(task.validation):,} validation "
            f"and {len(task.test):,} test rows"
        )
    print(f"Data folder: {data_folder(data_dir)}")


def cache(
    prune: Annotated[
        float | None,
        Option(metavar="DAYS", help="Delete the entries unused for so many days; 0 deletes all."),
    ] = None,
    cache_dir: CacheDir = None,
) -> None:
    """Show, or prune, the stored fits, predictions, scores and checkpoints."""
    from uqbench.runner.cache import Cache
    from uqbench.runner.resources import cache_folder

    if prune is not None and not prune >= 0:
        raise InputError(f"--prune must be 0 or more days, not {prune}")
    store = Cache(cache_folder(cache_dir))
    listings = store.listings()
    if prune is not None:
        listings = [listing for listing in listings if listing.idle_days >= prune]
    for listing in listings:
        if prune is None:
            size, idle = f"{listing.size / 1e6:.2f} MB", f"unused for {listing.idle_days:.1f} days"
            print(f"{listing.kind:10} {size:>9}  {idle}  {listing.title}")
        else:
            try:
                listing.path.unlink(missing_ok=True)
            except OSError as error:
                raise InputError(f"cannot prune {store.folder}: {error.strerror}") from None
    total = f"{len(listings)} entries, {sum(listing.size for listing in listings) / 1e6:.1f} MB"
    print(f"{'' if prune is None else 'Deleted '}{total}, in {store.folder}")
