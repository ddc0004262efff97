"""The sentences that open a report on users' data."""

from itertools import combinations

import pytest
from support import bars, save_images

from uqbench.report import verdict
from uqbench.report.statistics import NOT_SEPARABLE

pytestmark = pytest.mark.usefixtures("uncounted")
KINDS = {"constant": "blind", "linear": "plain"}


def sentences(**nll):
    """Methods are separable if they lie more than 0.1 apart."""
    verdicts = {
        frozenset((a, b)): f"{a} is better" if nll[b] - nll[a] > 0.1 else NOT_SEPARABLE
        for a, b in combinations(nll, 2)
    }
    ranking, kinds = verdict._Ranking(nll, verdicts), {name: KINDS.get(name, "") for name in nll}
    return " ".join(
        [*verdict._choice(ranking, kinds), *verdict._against_references(ranking, kinds)]
    )


@pytest.mark.parametrize(
    ("nll", "phrases"),
    [
        (
            {"mnf": 0.1, "linear": 0.3, "constant": 0.7},
            ["Use mnf.", "is separable from the next, linear", "beats linear (0.300) and constant"],
        ),
        (
            {"linear": 0.1, "map": 0.15, "constant": 0.18},
            [
                "Use linear, a plain",
                "not separable from the next, map",
                "prove it better than const",
            ],
        ),
        (
            {"constant": 0.2, "linear": 0.25, "map": 0.6},
            ["No method is worth using", "map (0.600), loses to constant (0.200) and linear"],
        ),
    ],
)
def test_it_says_which_to_use_how_surely_and_against_what(nll, phrases):
    text = sentences(**nll)
    assert [phrase for phrase in phrases if phrase not in text] == []


def test_an_nll_under_shift_is_not_taken_for_the_clean_one(cli, no_report):
    save_images("images/flat", bars(20, False))
    save_images("images/upright", bars(21, True))
    run = ["run", "--data=images", "--methods=map,mc-dropout", "--benchmarks=corruption-shift"]
    settings = ["map.steps=2", "mc-dropout.steps=2", "own-data.splits=1", "own-data.select=false"]
    out = cli(*run, *(f"--set={one}" for one in settings), "--jobs=1").out
    assert "corrupted NLL" in out
    assert "lowest NLL" not in out
