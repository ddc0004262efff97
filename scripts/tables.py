"""Rewrite the tables in the README and docs from the committed results; `make tables` runs this.

A table stands between `<!-- table NAME -->` and `<!-- end -->`. A test fails if one has drifted.
"""

import json
import re
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from uqbench._cli.summary import headline_table
from uqbench._results import read_folder, typed

ROOT = Path(__file__).resolve().parent.parent
RESULTS = ROOT / "results"


def markdown(table: pd.DataFrame) -> str:
    rows = [list(table.columns), ["---"] * table.shape[1], *table.astype(str).to_numpy().tolist()]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def paper() -> str:
    folder = read_folder(RESULTS / "paper")
    table = headline_table(typed(folder.tables["metrics"]))
    formats = {"accuracy": "{:.2%}", "FGSM 0.1": "{:.1%}", "toy RMSE": "{:.1f}"}
    text = pd.DataFrame({c: table[c].map(formats.get(c, "{:.3f}").format) for c in table.columns})
    seeds = ", ".join(map(str, folder.manifest.seeds))
    return f"{markdown(text.rename_axis('method').reset_index())}\n\nSeeds: {seeds}."


def costs() -> str:
    folder = read_folder(RESULTS / "paper")
    rows = typed(folder.tables["costs"]).query("dataset == 'mnist'")
    by_method = rows.groupby("method")
    table = {
        "training, s": by_method["training_seconds"].mean(),
        "all benchmarks, s": by_method["prediction_seconds"].sum() / by_method["seed"].nunique(),
        "stored parameters": by_method["stored_parameters"].max(),
    }
    text = markdown(pd.DataFrame(table).map("{:,.0f}".format).reset_index())
    environment = folder.manifest.environment
    return f"{text}\n\n{environment.hardware['cpu']}, torch {environment.versions['torch']}."


def fgsm() -> str:
    rows = pd.read_csv(RESULTS / "paper" / "fgsm.csv").query("epsilon in (0.1, 0.2, 0.3)")
    rows["case"] = rows["attack"] + ", ε = " + rows["epsilon"].astype(str)
    table = rows.pivot_table("accuracy", "method", "case", sort=False)
    return markdown(table.map("{:.1%}".format).reset_index())


def toy() -> str:
    metrics = pd.DataFrame(
        json.loads((RESULTS / "baselines" / "quick.json").read_text())["metrics"]
    )
    columns = {}
    for metric, region in (("rmse", "inside"), ("spread_std", "inside"), ("spread_std", "outside")):
        rows = metrics[(metrics["metric"] == metric) & (metrics["condition"] == f"region={region}")]
        values = rows.set_index("method")["values"]
        columns[f"`{metric}` {region}"] = values.map(lambda v: f"{min(v):.1f} to {max(v):.1f}")
    return markdown(pd.DataFrame(columns).reset_index())


def whole_file(name: str) -> Callable[[], str]:
    def table() -> str:
        text = pd.read_csv(RESULTS / f"{name}.csv", dtype=str, keep_default_na=False)
        return markdown(text.rename(columns=lambda column: column.replace("_", " ")))

    return table


TABLES = {"paper": paper, "costs": costs, "fgsm": fgsm, "toy": toy} | {
    path.stem: whole_file(path.stem) for path in RESULTS.glob("*.csv")
}


def refreshed(text: str) -> str:
    pattern = r"(<!-- table (\S+) -->\n).*?(<!-- end -->)"
    return re.sub(pattern, lambda m: f"{m[1]}{TABLES[m[2]]()}\n{m[3]}", text, flags=re.DOTALL)


if __name__ == "__main__":
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        page.write_text(refreshed(page.read_text(encoding="utf-8")), encoding="utf-8")
