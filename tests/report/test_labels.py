"""What tables and figures say after a method's name, and labels that repeat a method."""

from pathlib import Path

import pandas as pd
import pytest
from matplotlib.text import Text
from support import ROOT, computed, houses, tiny

import uqbench

pytestmark = pytest.mark.usefixtures("uncounted")
QUICK = ROOT / "results/published/quick"


def texts(figure):
    return " ".join(" ".join(text.get_text().split()) for text in figure.findobj(Text))


def test_another_discriminator_is_named_exactly_where_it_serves(unrendered):
    figures = uqbench.plot(QUICK, methods=["adversarial-hypernet"])
    for name, figure in figures.items():
        named = "Adversarial Hypernetwork (projection discriminator" in texts(figure)
        assert named == (not name.startswith("toy-regression")), name
    assert "(projection discriminator on mnist-5k)" in texts(figures["quality-vs-cost"])
    assert "(projection discriminator)" in uqbench.table(QUICK, dataset="mnist-5k")
    assert "discriminator" not in uqbench.table(QUICK, dataset="cubic")
    cifar = uqbench.table(ROOT / "results/published/cifar", columns="accuracy")
    assert "Adversarial Hypernetwork (deep projection discriminator)" in cifar


def test_labels_with_one_recipe_share_a_fit_and_are_not_compared(cli, unrendered):
    labels = 'labels = {again = "jitter", other = "jitter"}\nsettings.other.steps = 3'
    Path("run.toml").write_text(labels)
    result = cli(*tiny("jitter,again,other", "--config=run.toml", "--seeds=0-2"))
    assert sum(job.startswith("fit") for job, _ in computed(result)) == 2 * 3
    assert "again (same as jitter)" in result.out
    pairs = pd.read_csv("out/comparisons.csv")[["method_a", "method_b"]].to_numpy().tolist()
    assert pairs == [["again", "other"], ["jitter", "other"]]


@pytest.mark.parametrize("references", ["true", "false"])
def test_the_advice_on_users_data_counts_a_repeated_method_once(cli, no_report, references):
    houses().to_csv("houses.csv")
    Path("run.toml").write_text('labels.again = "map"\nsettings.map.steps = 5')
    run = ["run", "--data=houses.csv", "--target=price", "--config=run.toml", "--jobs=1"]
    run += ["--set=own-data.splits=2", f"--set=own-data.references={references}"]
    result = cli(*run, "--methods=map,again")
    assert result.status == 0, result
    advice = result.out.partition("Profile")[0]
    assert not ("again (" in advice and "map (" in advice)
    assert ("Use " in advice) == (references == "true")
