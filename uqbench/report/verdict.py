"""Summarises a comparison on a user's data in a few sentences."""

from collections.abc import Iterator
from dataclasses import dataclass

from uqbench.base.profile import OWN_DATA
from uqbench.report.contents import Contents
from uqbench.report.labels import look
from uqbench.report.statistics import CANNOT_TELL, NOT_SEPARABLE, analyse
from uqbench.results.identity import duplicates
from uqbench.results.merge import Run


@dataclass(frozen=True)
class _Ranking:
    nll: dict[str, float]
    """Each method's NLL, from the best method to the worst."""
    verdicts: dict[frozenset[str], str]

    def separable(self, a: str, b: str) -> bool:
        return self.verdicts[frozenset((a, b))] not in (NOT_SEPARABLE, CANNOT_TELL)

    def shown(self, method: str) -> str:
        return f"{method} ({self.nll[method]:#.3g})"


def verdict(contents: Contents) -> list[str]:
    """The summary, based on the clean NLL and the leaderboard's tests. Empty for built-in data."""
    manifest, tables = contents.manifest, contents.tables
    wanted = {"dataset": OWN_DATA, "eval_dataset": OWN_DATA, "metric": "nll", "condition": ""}
    if OWN_DATA not in manifest.datasets:
        return []
    columns = [column for column in contents.columns if wanted.items() <= column.key.items()]
    leaders, pairs = analyse(columns[:1], manifest, tables)
    originals = leaders["method"].replace(duplicates(manifest, OWN_DATA))
    leaders = leaders[~originals.duplicated()]
    if len(leaders) < 2:
        return []
    # A detector ties with its base, which is the one to name.
    depths = [len([*manifest.methods[label].fits[OWN_DATA].chain()]) for label in leaders["method"]]
    leaders = leaders.assign(depth=depths).sort_values(["mean", "depth"], kind="stable")
    ranking = _Ranking(
        dict(zip(leaders["method"], leaders["mean"], strict=True)),
        {
            frozenset(pair): said
            for *pair, said in pairs[["method_a", "method_b", "verdict"]].values
        },
    )
    kinds = {label: look(manifest.methods[label]).reference_kind for label in ranking.nll}
    sentences = [*_choice(ranking, kinds), *_against_references(ranking, kinds)]
    if leaders["over"].iloc[0] == "splits" and (count := leaders["n"].max()) < 5:
        sentences.append(f"With only {count} splits, even large differences may not be separable.")
    return sentences


def data_warnings(run: Run) -> list[str]:
    records = run.manifest.datasets.items()
    return [f"{name}: {one}" for name, record in records for one in record.get("warnings", ())]


def _choice(ranking: _Ranking, kinds: dict[str, str]) -> Iterator[str]:
    best, second, *_ = ranking.nll
    if kinds[best] == "blind":
        yield (
            f"No method is worth using here: none has a lower NLL than {ranking.shown(best)}, "
            "the reference that ignores the inputs."
        )
        return
    what = ", a plain reference model" if kinds[best] else ""
    yield (
        f"Use {best}{what}. It has the lowest NLL ({ranking.nll[best]:#.3g}), the score that "
        "judges both its predictions and their uncertainty."
    )
    if ranking.separable(best, second):
        yield f"It is separable from the next, {ranking.shown(second)}."
    else:
        yield f"It is not separable from the next, {ranking.shown(second)}: its lead may be luck."
    for blind in (label for label, kind in kinds.items() if kind == "blind" and label != second):
        if not ranking.separable(best, blind):
            yield (
                f"Nor does this run prove it better than {ranking.shown(blind)}, the reference "
                "that ignores the inputs."
            )


def _against_references(ranking: _Ranking, kinds: dict[str, str]) -> Iterator[str]:
    references = [label for label, kind in kinds.items() if kind]
    network = next((label for label, kind in kinds.items() if not kind), None)
    if not network or not references:
        return
    groups: dict[tuple[bool, bool], list[str]] = {}
    for one in references:
        key = ranking.nll[network] < ranking.nll[one], ranking.separable(network, one)
        groups.setdefault(key, []).append(ranking.shown(one))
    forms = {
        (True, True): "beats {}",
        (True, False): "is ahead of {}, but not separably",
        (False, False): "is behind {}, but not separably",
        (False, True): "loses to {}",
    }
    clauses = [form.format(_listed(groups[key])) for key, form in forms.items() if key in groups]
    yield f"The best network, {ranking.shown(network)}, {'; it '.join(clauses)}."


def _listed(names: list[str]) -> str:
    return " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))
