"""The text that closes a run."""

from collections.abc import Iterator

import pandas as pd

from uqbench._results import Manifest, typed
from uqbench._runner.run import Finished
from uqbench._runner.schedule import Schedule

_HEADLINES = {  # heading: benchmark, metric, condition
    "accuracy": ("calibration", "accuracy", ""),
    "NLL": ("calibration", "nll", ""),
    "ECE": ("calibration", "ece", ""),
    "AUROC entropy": ("notmnist-cdf", "auroc", "score=entropy"),
    "AUROC MI": ("notmnist-cdf", "auroc", "score=mutual_information"),
    "FGSM 0.1": ("fgsm", "accuracy", "attack=mixture;epsilon=0.1"),
    "FPR95 entropy": ("ood-detection", "fpr95", "score=entropy"),
    "NLL at 60°": ("rotation-shift", "nll", "angle=60"),
    "PGD 0.1": ("pgd", "accuracy", "attack=pgd;epsilon=0.1"),
    "toy RMSE": ("toy-regression", "rmse", "region=inside"),
}


def headline_table(metrics: pd.DataFrame) -> pd.DataFrame:
    """Means over seeds, a row for each method. Other benchmarks show their first metric."""
    headlines = dict(_HEADLINES)
    covered = {benchmark for benchmark, _, _ in headlines.values()} | {"turning-mnist"}
    for row in metrics.drop_duplicates("benchmark").itertuples():
        if row.benchmark not in covered:
            key = (str(row.benchmark), str(row.metric), str(row.condition))
            headlines[f"{row.benchmark} {row.metric}"] = key
    columns = {}
    for heading, key in headlines.items():
        rows = metrics[(metrics[["benchmark", "metric", "condition"]] == list(key)).all(axis=1)]
        groups = rows.groupby(["dataset", "eval_dataset"])
        for pair, own in groups:
            names = pair if rows["dataset"].nunique() > 1 else pair[1:]
            suffix = f" ({', '.join(dict.fromkeys(map(str, names)))})" if len(groups) > 1 else ""
            columns[heading + suffix] = own.groupby("method")["value"].mean()
    return pd.DataFrame(columns).rename_axis(index=None, columns="method")


def of_run(finished: Finished) -> str:
    manifest, lines = finished.folder.manifest, []
    table = headline_table(typed(finished.folder.tables["metrics"]))
    if not table.empty:
        seeds = ", ".join(map(str, manifest.seeds))
        seeds = f"mean of seeds {seeds}" if len(manifest.seeds) > 1 else f"seed {seeds}"
        lines += [f"Profile {manifest.profile} ({', '.join(manifest.datasets)}), {seeds}", ""]
        lines += [table.to_string(float_format="{:.4f}".format, na_rep="-"), ""]
    lines += [f"Jobs: {finished.computed} run, {finished.cached} reused from the cache. Wrote:"]
    lines += [f"  {path}" for path in finished.paths]
    lines += [*_problems(manifest), *(f"Failed: {reason}" for reason in finished.figure_failures)]
    return "\n".join(lines)


def of_plan(manifest: Manifest, schedule: Schedule) -> str:
    cached = dict(schedule.cached)
    for node in schedule.cached.values():
        if node.needs and node.needs.key not in schedule.pending:
            cached[node.needs.key] = node.needs
    lines = sorted(
        f"cached  {node.title}"
        for key, node in cached.items()
        if schedule.store.get(node.kind, key)
    )
    reused = len(lines)
    for key, node in schedule.pending.items():
        lines.append(
            f"{'resume' if schedule.store.get('checkpoint', key) else 'run':8}{node.title}"
        )
    total = f"Jobs: {len(schedule.pending)} to run, {reused} cached."
    return "\n".join([*lines, *_problems(manifest), total])


def _problems(manifest: Manifest) -> Iterator[str]:
    """Skips and failures, one line for each method and reason."""
    for word, outcomes in (("Skipped", manifest.skips), ("Failed", manifest.failures)):
        places: dict[tuple[str, str | None], dict[str, None]] = {}
        for outcome in outcomes:
            places.setdefault((outcome.method, outcome.reason), {})[outcome.benchmark] = None
        for (method, reason), benchmarks in places.items():
            yield f"{word}: {method} in {', '.join(benchmarks)}: {reason}"
