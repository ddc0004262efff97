"""Rewrite the tables in the README and docs from the committed results; `make tables` runs this.

A table stands between `<!-- table NAME ARGUMENT... -->` and `<!-- end -->`, where NAME is a
function below. `make lint` finds stale ones.
"""

import re
from functools import cache, partial
from pathlib import Path

import pandas as pd

import uqbench
from uqbench.benchmarks import _poster as poster
from uqbench.gating import reproduction
from uqbench.gating.evidence import Evidence, values_of
from uqbench.plugins.registry import Registry, run_by
from uqbench.report import statistics
from uqbench.report.claims import check_claims
from uqbench.report.contents import Contents
from uqbench.report.drawings import footnotes
from uqbench.report.figures import benchmark_views
from uqbench.report.gaps import find_gaps, gaps_table
from uqbench.report.headlines import headlines
from uqbench.report.labels import PLAIN, display_names
from uqbench.report.sections import claims_table, leaderboards
from uqbench.report.selection import selection
from uqbench.results.folder import Folder
from uqbench.results.manifest import Manifest
from uqbench.results.merge import merge, only
from uqbench.results.tables import typed

ROOT = Path(__file__).resolve().parent.parent
RESULTS = ROOT / "results" / "published"
REGISTRY = Registry()
HYPERNET = "adversarial-hypernet"
EXPLANATION = re.compile(r" (The best entry|A [†‡]|Accuracy under PGD|With one seed)[^.]*\.")
"""A sentence below a table that a page needs only once."""


@cache
def read(folder: str) -> tuple[Manifest, dict[str, pd.DataFrame]]:
    results = Folder(RESULTS / folder).intact_run()
    return results.manifest, {name: typed(table) for name, table in results.tables.items()}


def names(folder: str, *datasets: str) -> dict[str, str]:
    return display_names(read(folder)[0], PLAIN, datasets)


def markdown(table: pd.DataFrame) -> str:
    return as_written(list(table.columns), table.astype(str).to_numpy().tolist())


def as_written(headings: list[str], rows: list[list[str]]) -> str:
    """The cells are Markdown already."""
    lines = (headings, ["---"] * len(headings), *rows)
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def leaderboard(folder: str, dataset: str, *benchmarks: str) -> str:
    manifest, tables = read(folder)
    rows = tables["metrics"][tables["metrics"]["dataset"] == dataset]
    rows = rows[rows["benchmark"].isin(benchmarks or manifest.benchmarks)]
    leaders = statistics.leaderboard(list(headlines(rows, manifest)), manifest, tables)
    views = benchmark_views(manifest, tables, REGISTRY.benchmark_classes)
    notes, _ = footnotes(view for view in views if view[1].name in set(rows["benchmark"]))
    return next(leaderboards(leaders, manifest, partial(names, folder), notes)).markdown()


def headline() -> str:
    methods = ["deep-ensemble", "plain-ensemble", "mc-dropout", "mnf", "bbb", "bbh", "map"]
    return uqbench.table(
        RESULTS / "paper",
        columns=["accuracy", "NLL", "AUROC entropy", "FGSM 0.1"],
        methods=[HYPERNET, *methods],
        names={"AUROC entropy": "AUROC"},
        intervals=False,
    )


def columns(folder: str, *words: str) -> str:
    """The leaderboard's columns with these headings, which commas separate."""
    headings = " ".join(words).split(", ")
    return uqbench.table(RESULTS / folder, columns=headings, intervals=False)


def active_learning() -> str:
    """Its headings hold commas, so `columns` cannot name them."""
    headings = ["area, random", "area, entropy", "area, BALD", "labels to 90%, BALD"]
    return uqbench.table(RESULTS / "decisions", columns=headings, intervals=False)


def active_protocols() -> str:
    """MC dropout's mean accuracy under BALD, in the published run and in the two studies."""
    protocols = {
        "decisions": ["40", "20", "the first 2,000"],
        "studies/active-gal": ["10", "100", "the first 2,000"],
        "studies/active-all-digits": ["40", "20", "all 10,000"],
    }
    counts, rows = (140, 220, 300, 340), []
    for folder, protocol in protocols.items():
        curves = read(folder)[1]["active-learning"]
        own = curves[(curves["method"] == "mc-dropout") & (curves["acquisition"] == "bald")]
        means = own.groupby("labels")["accuracy"].mean()
        cells = [f"{means[count]:.1%}" if count in means else "" for count in counts]
        rows.append([*protocol, str(own["seed"].nunique()), *cells])
    headings = ["labels a round", "draws", "test digits", "seeds"]
    return as_written([*headings, *(f"{count} labels" for count in counts)], rows)


def conformal_by_class() -> str:
    """The headings hold commas, so `columns` cannot name them."""
    plain = ["worst class at 90%", "set size at 90%"]
    headings = [heading + kind for heading in plain for kind in ("", ", by class")]
    folder = RESULTS / "extended"
    return uqbench.table(folder, methods=["map", "laplace"], columns=headings, intervals=False)


def as_printed() -> str:
    """That study's one seed on MNIST, below the published seeds of our recipe."""
    paper, study = (Folder(RESULTS / name).run for name in ("paper", "studies/as-printed"))
    ours = only(paper, {cell for cell in paper.manifest.cells() if cell.method == HYPERNET})
    contents = Contents(merge({"paper": ours, "study": study}))
    headings = ["accuracy", "NLL", "ECE", "AUROC entropy", "AUROC MI"]
    return selection(contents, headings, ["mnist"]).markdown()


def paper_figures() -> str:
    """The time of each of the paper's figures, from each method's fastest published seed."""
    costs = read("paper")[1]["costs"]
    costs = costs[costs["method"].isin(run_by("paper", REGISTRY.methods))]
    fastest = costs.groupby(["benchmark", "method"])[["training_seconds", "prediction_seconds"]]
    minutes, rows = fastest.min().groupby("benchmark").sum() / 60, []
    for figure, benchmark in {
        "2, regression on a cubic": "toy-regression",
        "3, a rotated digit": "turning-mnist",
        "4a, entropy on notMNIST": "notmnist-cdf",
        "4b, FGSM": "fgsm",
    }.items():
        own = minutes.loc[benchmark].to_numpy()
        times = (f"{m:.0f} min" if m >= 1 else "under 1 min" for m in own)
        rows.append([figure, f"`uqbench run --profile paper --benchmarks {benchmark}`", *times])
    table = as_written(["Figure", "Command", "Training", "Scoring"], rows)
    (machine,) = {one.machine for one in read("paper")[0].used_environments()}
    version = min(one.versions["uqbench"] for one in read("paper")[0].used_environments())
    note = f"The times are each method's fastest on one core, with uqbench {version}: {machine}."
    note += " A run uses all cores."
    return f"{table}\n{note}\n"


def held_out_seeds() -> str:
    """The verdict on each published seed, if only the other seeds were published."""
    whole, verdicts = Folder(RESULTS / "paper").run, []
    cells = whole.manifest.completed_cells()
    for seed in whole.manifest.seeds:
        own = {cell for cell in cells if cell.seed == seed}
        rest = only(whole, cells - own)
        reference = Evidence.of(rest.manifest, values_of(rest.tables["metrics"], ""))
        verdicts.append(reproduction.verdict(only(whole, own), reference)[0])
    count = sum(verdict.startswith("Matches") for verdict in verdicts)
    return f"Judged against the others, {count} of the {len(verdicts)} published seeds match.\n"


def claims(folder: str) -> str:
    rows, _ = check_claims(*read(folder), REGISTRY.benchmark_classes)
    return claims_table(rows).markdown()


def gaps(folder: str) -> str:
    found, _ = find_gaps(read(folder)[1], REGISTRY.benchmark_classes)
    return gaps_table(found, names(folder)).markdown()


def beside_the_poster(method: str, *sources: str) -> str:
    """The authors' figures for a method, then ours for each of `sources`, given as FOLDER:LABEL."""
    sizes, cdf = (0.1, 0.2, 0.4), poster.FIGURE_4A.theirs[method]
    attacked = [f"{poster.FIGURE_4B.theirs[method].loc[size]:.0%}" for size in sizes]
    theirs = [f"{poster.MEAN_ENTROPY[method]:.2f}", f"{cdf.loc[0.2]:.0%}", *attacked]
    rows = [["the authors'", "", "", "98.3%" if method == HYPERNET else "", *theirs]]
    for folder, label in (source.split(":") for source in sources):
        manifest, tables = read(folder)
        own = {n: t[t["method"] == label] for n, t in tables.items() if "method" in t}
        accuracy = own["metrics"].query("metric == 'accuracy' and condition == ''")["value"]
        entropy = own["notmnist-cdf"].query("eval_dataset == 'notmnist'")["entropy"]
        curve = own["fgsm"].query("attack == 'mean-sign'").groupby("epsilon")["accuracy"].mean()
        network = manifest.benchmarks["fgsm"].protocol.networks["mnist"]
        rows.append(
            [
                *(f"`{label}`", f"`{network}`", str(len(accuracy)), f"{accuracy.mean():.2%}"),
                *(f"{entropy.mean():.2f}", f"{(entropy <= 0.2).mean():.1%}"),
                *(f"{curve.loc[size]:.0%}" for size in sizes),
            ]
        )
    headings = ["run", "network", "seeds", "accuracy", "entropy on notMNIST"]
    headings += ["letters under 0.2 nats", *(f"`mean-sign` at {size}" for size in sizes)]
    return as_written(headings, rows)


def toy_spread(folder: str, *labels: str) -> str:
    """The median and range over seeds of the draws' spread, wherever the authors' was read."""
    rows = read(folder)[1]["toy-regression"].rename(columns={"spread_std": "y"})
    theirs = poster.FIGURE_2.theirs[HYPERNET]
    lines = [["the authors'", *(f"{value:.0f}" for value in theirs)]]
    for label in labels:
        spreads = (poster.FIGURE_2.at(rows, label, x) for x in theirs.index)
        cells = (f"{s.median():.0f} ({s.min():.0f} to {s.max():,.0f})" for s in spreads)
        lines.append([f"`{label}`", *cells])
    return as_written(["spread", *(f"x = {x}" for x in theirs.index)], lines)


def attack_readings() -> str:
    """For each reading and method, the largest gap from the authors' accuracy, in points."""
    rows = read(folder := "studies/attack-readings")[1]["attack-readings"]
    reading = ["pixels", "signs", "loss"]
    ours = rows.pivot_table("accuracy", [*reading, "epsilon"], "method")
    gap = 100 * ours.sub(poster.FIGURE_4B.theirs, level="epsilon")[poster.FIGURE_4B.theirs.columns]
    largest = gap.groupby(reading).agg(lambda one: one.loc[one.abs().idxmax()])
    table = largest.map("{:+.0f}".format).rename(columns=names(folder))
    return markdown(table.reset_index().rename(columns={"signs": "draws"}))


def under_pgd() -> str:
    """The accuracy under the paper's attack and under PGD, at equal ε."""
    rows = read("paper")[1]["metrics"].query("metric == 'accuracy' and benchmark != 'calibration'")
    rows = rows[(rows["benchmark"] == "fgsm") | rows["condition"].str.startswith("attack=pgd")]
    means = rows.pivot_table("value", "method", "condition")
    columns = {
        f"`{attack}` at {size}": means[f"attack={attack};epsilon={size}"].map("{:.1%}".format)
        for size in (0.1, 0.2)
        for attack in ("mean-sign", "pgd")
    }
    return markdown(pd.DataFrame(columns).rename(names("paper")).reset_index())


def soft_targets() -> str:
    rows = read("paper")[1]["metrics"].query("benchmark == 'notmnist-cdf' and method == @HYPERNET")
    means = rows[rows["eval_dataset"] == "mnist"].groupby("metric")["value"].mean()
    entropy = means["mean_entropy"] - means["mutual_information"]
    return f"On test digits, one draw's output has a mean entropy of {entropy:.2f} nats.\n"


def attack_size() -> str:
    rows = read(folder := "studies/attack-size")[1]["metrics"]
    means, columns = rows.pivot_table("value", "method", "condition"), {}
    for attack in ("mixture", "mean-sign"):
        columns[f"{attack}: step / ε"] = means[f"attack={attack}"].map("{:.2f}".format)
        for size in (0.05, 0.1):
            accuracy = means[f"attack={attack};size={size}"]
            columns[f"{attack}: accuracy at {size}"] = accuracy.map("{:.1%}".format)
    return markdown(pd.DataFrame(columns).rename(names(folder)).reset_index())


def toy(folder: str, *metrics: str) -> str:
    """The mean over seeds of each named metric, among the toy's data and away from them."""
    rows = read(folder)[1]["metrics"].query("condition in ('region=inside', 'region=outside')")
    means = rows.pivot_table("value", "method", ["metric", "condition"])
    columns = {
        f"`{name}` {region}": means[name, f"region={region}"].map("{:.2f}".format)
        for name in metrics
        for region in ("inside", "outside")
    }
    (seeds,) = set(rows.groupby("method")["seed"].nunique())
    table = pd.DataFrame(columns).rename(names(folder, *set(rows["dataset"]))).reset_index()
    return f"{markdown(table)}\nEach entry is the mean of {seeds} seeds.\n"


def reference() -> str:
    rows = read("extended")[1]["metrics"].query("metric.str.startswith('reference_')")
    table = rows.pivot_table("value", "condition", "metric")
    inside, outside = (table["reference_floor"][f"region={r}"] for r in ("inside", "outside"))
    return (
        f"The two halves of the reference run lie {inside:.2f} apart inside and {outside:.2f} "
        f"outside. Its worst R-hat is {table['reference_rhat'].max():.3f}, and its least effective "
        f"sample size is {table['reference_ess'].min():,.0f}.\n"
    )


def uci() -> str:
    rows = read("extended")[1]["uci-regression"]
    sets = sorted(set(rows["dataset"]))
    table = uqbench.table(
        RESULTS / "extended",
        columns=["NLL"],
        dataset=sets,
        datasets_as="columns",
        standard_errors=True,
    )
    means = rows.groupby("method")["nll"].mean().rename(names("extended", *sets)).sort_values()
    listed = ", ".join(f"{mean:.2f} for {method}" for method, mean in means.items())
    return f"{table.replace('NLL ↓: uci-', '')}\nThe mean NLL is {listed}.\n"


def beside_bert() -> str:
    """The figures of uncertainty-baselines' clinc_intent/README.md, and ours by the same scores."""
    theirs = {
        "map": ("one network", "96.5%", "0.186", "0.022", "0.942"),
        "mc-dropout": ("MC dropout", "96.5%", "0.171", "0.017", "0.951"),
        "plain-ensemble": ("ensemble", "97.5%", "0.169", "0.013", "0.958"),
        "sngp": ("SNGP", "96.9%", "0.139", "0.010", "0.969"),
        "": ("SNGP ensemble", "97.4%", "0.118", "0.009", "0.973"),
    }
    scores = {("accuracy", ""): ".1%", ("nll", ""): ".3f", ("ece", ""): ".3f"}
    scores["auroc", "score=max_probability"] = ".3f"
    rows = []
    for method, (name, *figures) in theirs.items():
        rows.append([name, "BERT-base, published", *figures])
        for folder, network in {"text": "MiniLM, frozen", "text-lora": "MiniLM, LoRA"}.items():
            metrics = read(folder)[1]["metrics"]
            own = metrics[metrics["method"] == method]
            if len(means := own.groupby(["metric", "condition"])["value"].mean()):
                rows.append(["", network, *(format(means[key], f) for key, f in scores.items())])
    headings = ["method", "network", "accuracy ↑", "NLL ↓", "ECE ↓", "AUROC max probability ↑"]
    return as_written(headings, rows)


def best_detectors(*folders: str) -> str:
    """For each run, the three pairs of a method and a score with the highest mean AUROC."""
    rows = []
    for folder in folders:
        own = read(folder)[1]["metrics"].query("metric == 'auroc'")
        # Post-hoc methods repeat their base's scores.
        means = own.groupby(["method", "condition"])["value"].mean().drop_duplicates()
        best = means.nlargest(3).reset_index().itertuples(index=False)
        rows += [
            [f"`{folder}`", names(folder)[method], f"`{score.removeprefix('score=')}`", f"{v:.4f}"]
            for method, score, v in best
        ]
    return as_written(["run", "method", "score", "AUROC ↑"], rows)


def file(name: str, *columns: str) -> str:
    """With `columns`, only those, and only the rows that have a value in the last of them."""
    text = pd.read_csv(RESULTS / f"{name}.csv", dtype=str, keep_default_na=False)
    if columns:
        text = text.loc[text[columns[-1]] != "", list(columns)]
    return markdown(text.rename(columns=lambda column: column.replace("_", " ")))


def speed() -> str:
    works = {
        "predict-weights": "100 weight draws of `lenet` on 2,000 images",
        "predict-sequential": "the same for a user's own `nn.Sequential` LeNet",
        "predict-dropout": "100 frozen masks on 2,000 images",
        "attack": "the input gradient through 100 draws on 512 images",
        "attack-mixture": "the same with the mixture's gradient alone, as in PGD",
        "train-ensemble": "20 steps of 10 members, without adversarial training",
        "train-sequential": "the same for a user's own `nn.Sequential` LeNet",
        "train-hypernet": "20 steps of the game with the `paper` discriminator",
        "train-mnf": "20 steps of MNF on `lenet`; both sides share its flows",
        "predict-resnet": "20 draws of `resnet-8` on 512 images",
        "predict-module": "the same for a user's three convolutions with BatchNorm",
        "train-resnet": "20 steps of `resnet-8`, with shifts and flips",
    }
    rows = pd.read_csv(RESULTS / "speed.csv")
    factors = rows.pivot_table("speedup", "work", "instructions").loc[list(works)]
    table = factors.map("{:.2f}".format).add_prefix("speed-up, ")
    return markdown(table.assign(what=pd.Series(works)).reset_index())


def feature_times(kind: str) -> str:
    rows = pd.read_csv(RESULTS / "speed-features.csv").rename(columns={"by_hand": "by hand"})
    is_benchmark = rows["size"].str.endswith("draws")
    if kind == "benchmarks":
        table = rows[is_benchmark].pivot_table("python", "feature", "size", sort=False)
        plain = rows[is_benchmark].groupby("feature")["by hand"].last()
        table = table.assign(**{f"{table.columns[-1]}, plain passes": plain})
        table = table.rename_axis("benchmark")
    else:
        table = rows[~is_benchmark].set_index(["feature", "size"])[["command", "python", "by hand"]]
    return markdown(table.map("{:.2f}".format, na_action="ignore").fillna("").reset_index())


def planted_faults() -> str:
    counts = []
    for kind, name in (("gross", "gate-faults"), ("subtle", "gate-subtle")):
        caught = pd.read_csv(RESULTS / f"{name}.csv")["caught"] == "yes"
        link = f"[{kind} faults](../results/published/{name}.csv)"
        counts.append(f"{caught.sum()} of the {len(caught)} {link}")
    return f"The gate catches {' and '.join(counts)}.\n"


def refreshed(text: str) -> str:
    explained: set[str] = set()

    def once(sentence: re.Match[str]) -> str:
        is_new = sentence[0] not in explained
        explained.add(sentence[0])
        return sentence[0] if is_new else ""

    def table(match: re.Match[str]) -> str:
        name, *arguments = match[2].split()
        return f"{match[1]}{EXPLANATION.sub(once, globals()[name](*arguments))}{match[3]}"

    return re.sub(r"(<!-- table ([^>]+) -->\n).*?(<!-- end -->)", table, text, flags=re.DOTALL)


if __name__ == "__main__":
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        page.write_text(refreshed(page.read_text(encoding="utf-8")), encoding="utf-8")
