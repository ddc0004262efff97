"""`uqbench list`, `uqbench data` and `uqbench cache`."""

from typing import Annotated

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
    from uqbench.backends.architectures import families
    from uqbench.base.profile import preset
    from uqbench.base.settings import NoConfig, config_class, override
    from uqbench.cli.listing import show, show_methods
    from uqbench.plugins.registry import Registry, run_by

    registry = Registry(plugins or [], for_jobs=False)
    chosen = registry.profile(profile)
    show_methods([method.cls for method in registry.methods.values()], chosen)
    print("\nBenchmarks")
    for kind in (benchmark.cls for benchmark in registry.benchmarks.values()):
        show(kind, override(kind.defaults(chosen), preset(chosen, kind), kind.name))
    print("\nData sets")
    for dataset in registry.datasets.values():
        show(dataset.cls, (config_class(dataset.cls) or NoConfig)())
    print("\nNetworks")
    for family in families():
        print(f"  {', '.join(family.NAMES)}: {(family.__doc__ or '').partition(chr(10))[0]}")
    print("  FILE.py:function: A function of your own that returns an nn.Module.")
    print("\nProfiles")
    for one in registry.profiles.values():
        benchmarks = ", ".join(run_by(one.name, registry.benchmarks))
        print(f"  {one.name}: {one.dataset} at the {one.budget} budget; {benchmarks}")


def data(
    names: Annotated[
        list[str],
        Argument(metavar="NAME...", help="The data sets to download, such as mnist notmnist."),
    ],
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
        Option(
            metavar="DAYS",
            help="Delete entries that have not been used for this many days; 0 deletes all.",
        ),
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
