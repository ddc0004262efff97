"""A table shows no winner that its results do not support."""

from pathlib import Path

import pandas as pd
import pytest
from support import reported, tiny

import uqbench

pytestmark = pytest.mark.usefixtures("uncounted")
OTHER = """
import pandas, uqbench

class Other(uqbench.Benchmark):
    name = "other"

    @classmethod
    def defaults(cls, profile):
        return uqbench.BenchmarkConfig(datasets=("blobs",))

    def check_method(self, method):
        if method.name == "pupil":
            raise uqbench.Unsupported("it copies")

    def evaluate(self, model, task, others):
        value = len(model.method.name) + float(model.predict(task.test.x).mean[0, 0]) / 100
        return uqbench.Evaluation(pandas.DataFrame(), [uqbench.Score("nll", value)], 2)
"""
SHORT = "--set=map.steps=3", "--set=jitter.steps=2"


def run_other(cli, methods):
    Path("other.py").write_text(OTHER)
    options = "--plugin=other.py", "--benchmarks=other", "--seeds=0,1"
    assert cli(*tiny(methods, *SHORT, *options)).status == 0


def column(heading, **options):
    heads, _, *rows = (
        line.split("|") for line in uqbench.table("out", **options).split("\n\n")[0].splitlines()
    )
    place = next(i for i, text in enumerate(heads) if heading in text)
    return {row[1].strip(): row[place].strip() for row in rows}


@pytest.fixture
def with_a_blank(cli):
    run_other(cli, "jitter,map")
    cli(*tiny("jitter,map,bbb", *SHORT, "--set=bbb.steps=2", "--seeds=0,1"))


def test_nothing_is_bold_against_a_blank(with_a_blank):
    assert "**" in "".join(column("hits").values())
    assert "" in (cells := column("other").values())
    assert "**" not in "".join(cells)
    latex = uqbench.table("out", columns=["hits:nll", "other nll"], format="latex")
    assert latex.count("textbf") == 1
    assert pd.read_csv("out/leaderboard.csv").query("benchmark == 'other'")["standing"].isna().all()


def test_the_methods_that_have_a_score_can_be_ranked_alone(with_a_blank):
    assert column("other", methods=["jitter", "map"])["MAP"].startswith("**")


def test_a_method_that_declines_is_no_blank(cli):
    run_other(cli, "jitter,map,pupil")
    cli(*tiny("jitter,map,pupil", *SHORT, "--seeds=0,1"))
    cells = column("other")
    assert (cells["pupil"], cells["MAP"][:2]) == ("n/a", "**")


def test_nothing_is_bold_on_a_data_set_that_a_method_lacks(cli):
    cli(*tiny("jitter,map", *SHORT, "--seeds=0,1", "--set=hits.datasets=blobs,two-splits"))
    cli(*tiny("pupil", *SHORT, "--seeds=0,1"))
    layout = {"datasets_as": "columns"}
    assert "**" in "".join(column("blobs", **layout).values())
    assert "**" not in "".join(column("two-splits", **layout).values())


def test_every_format_says_that_a_base_is_not_the_map_beside_it(cli):
    cli(*tiny("map", "--set=map.steps=6"))
    result = cli(*reported("knn", "--set=map.steps=2"))
    texts = [
        result.out,
        *(Path("out", name).read_text() for name in ("report.html", "tables/leaderboard-blobs.md")),
        *(uqbench.table("out", format=form) for form in ("markdown", "latex")),
        uqbench.table("out", names={"knn": "Ours"}),
        uqbench.table("out", datasets_as="rows"),
    ]
    assert [text for text in texts if "on another map: steps=2" not in text] == []


def test_a_base_that_is_the_map_beside_it_needs_no_note(cli):
    assert "(on" not in cli(*tiny("map,knn", "--set=map.steps=2")).out
