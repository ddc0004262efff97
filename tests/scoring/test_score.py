"""`uqbench score`: predictions made elsewhere."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from pytest import approx  # noqa: PT013
from scipy import special, stats
from sklearn import metrics
from support import SAVED_FORMS

import uqbench

RANDOM = np.random.RandomState(0)
DRAWS = special.softmax(RANDOM.randn(60, 3) * 2 + RANDOM.randn(4, 60, 3), -1)
NOVEL = special.softmax(RANDOM.randn(4, 40, 3), -1)
LABELS = RANDOM.randint(3, size=60)


def frame(probs, **columns):
    return pd.DataFrame(probs).add_prefix("p").assign(**columns)


@pytest.fixture
def score(cli):
    def run(*arguments):
        result = cli("score", *arguments)
        assert result.status == 0, result
        return pd.read_csv(io.StringIO(result.out)).set_index("metric")["value"].to_dict()

    return run


def test_it_agrees_with_scikit_learn(score):
    np.savez("own.npz", probs=DRAWS, labels=LABELS)
    np.savez("novel.npz", probs=NOVEL)
    values, mean = score("own.npz", "--ood=novel.npz"), DRAWS.mean(0)
    both = np.concatenate([DRAWS, NOVEL], 1)
    entropy, is_novel = stats.entropy(both.mean(0), axis=1), np.arange(100) >= 60
    information = entropy - stats.entropy(both, axis=2).mean(0)
    expected = {
        "accuracy": metrics.accuracy_score(LABELS, mean.argmax(1)),
        "nll": metrics.log_loss(LABELS, mean),
        "mean_entropy": entropy[:60].mean(),
        "auroc": metrics.roc_auc_score(is_novel, entropy),
        "aupr": metrics.average_precision_score(is_novel, entropy),
        "auroc_mutual_information": metrics.roc_auc_score(is_novel, information),
    }
    assert {name: values[name] for name in expected} == approx(expected)


@pytest.mark.parametrize("keys", [["example", "draw"], ["example"], ["draw"]])
def test_draws_in_a_table(score, keys):
    np.savez("own.npz", probs=DRAWS, labels=LABELS)
    ids = {"example": [f"image {i}" for i in range(60)] * 4, "draw": np.arange(240) // 60}
    table = frame(DRAWS.reshape(-1, 3), label=np.tile(LABELS, 4), **{k: ids[k] for k in keys})
    (table.sample(frac=1, random_state=0) if "example" in keys else table).to_csv("own.csv")
    assert score("own.csv") == approx(score("own.npz"))


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_files_as_people_save_them(score, form):
    table = frame(DRAWS[0], label=LABELS)
    table.to_csv("clean.csv", index=False)
    Path("saved.csv").write_bytes(SAVED_FORMS[form](table))
    assert score("saved.csv") == score("clean.csv")


def test_columns_count_by_number_and_rounding_is_accepted(score, cli):
    probs, labels = special.softmax(RANDOM.randn(200, 12), -1), np.arange(200) % 12
    frame(probs, label=labels).to_csv("exact.csv")
    frame(probs.round(2), label=labels).sort_index(axis=1).to_csv("rounded.csv")
    assert score("rounded.csv")["brier"] == approx(score("exact.csv")["brier"], abs=0.003)
    assert "probability 0" in cli("score", "rounded.csv").err


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("label,p0,p1\n0,.5,.5\n1,2.1,-0.3", ["line 3", "logits"]),
        ("label,p0,p1\n0,.5,.5\n1,.9,.9", ["line 3", "sum to 1.8"]),
        ("label,p0,p1\n\n0,NaN,.5", ["line 3", "NaN"]),
        ("label,p0,p1\n0,inf,.5", ["line 2", "infinite"]),
        ("label,p0,p1\n2,.5,.5", ["line 2", "from 0 to 1"]),
        ("label,p0,p1\n0.5,.5,.5", ["line 2", "whole number"]),
        ("label,p0,p1\ncat,.5,.5", ["line 2", "'cat'"]),
        ("label,p0,p2\n1,.5,.5", ["line 2", "not one of 0, 2"]),
        ("p0,p1\n.5,.5", ["'label'"]),
        ("label,p0,p1", ["no rows"]),
        ("label,p0,p1\n0,.5,.5\n1,.5", ["line 3", "2 cells"]),
        ("example,label,p0,p1\na,0,.5,.5\na,1,.5,.5", ["line 3", "another label"]),
        ("example,label,p0,p1\na,0,.5,.5\na,0,.5,.5\nb,0,.5,.5", ["line 4", "lacks"]),
        ("example,draw,label,p0,p1\na,0,0,.5,.5\na,0,0,.5,.5", ["line 3", "twice"]),
        ("", ["empty"]),
    ],
)
def test_bad_tables_are_refused_with_the_row(cli, text, words):
    Path("bad.csv").write_text(text)
    assert cli("score", "bad.csv").refused("bad.csv", *words)


def test_bad_arrays_are_refused_and_nothing_is_unpickled(cli):
    class Trap:
        def __reduce__(self):
            return Path.touch, (Path("sprung"),)

    np.savez("objects.npz", probs=np.array([Trap()]), labels=LABELS)
    assert cli("score", "objects.npz").refused("never unpickled")
    assert not Path("sprung").exists()
    np.savez("logits.npz", probs=np.log(DRAWS), labels=LABELS)
    assert cli("score", "logits.npz").refused("row 0 of draw 0", "logits")
    np.savez("swapped.npz", probs=DRAWS.swapaxes(0, 1), labels=LABELS)
    assert cli("score", "swapped.npz").refused("[draws, n, classes]")
    np.savez("own.npz", probs=DRAWS, labels=LABELS)
    np.savez("two.npz", probs=np.eye(2))
    assert cli("score", "own.npz", "--ood=two.npz").refused("2 classes")
    Path("cut.npz").write_bytes(Path("own.npz").read_bytes()[:500])
    assert cli("score", "cut.npz").refused("not a readable")


def test_python_takes_arrays_frames_files_and_results(score):
    np.savez("own.npz", probs=DRAWS, labels=LABELS)
    np.savez("novel.npz", probs=NOVEL)
    printed, names = score("own.npz", "--ood=novel.npz"), np.array(["a", "b", "c"])
    assert uqbench.score(torch.tensor(DRAWS), LABELS.tolist(), ood=NOVEL) == approx(printed)
    assert uqbench.score("own.npz", ood="novel.npz") == approx(printed)
    mixed = [
        uqbench.classify(lambda x: uqbench.Classification(x.log().swapaxes(0, 1)), rows)
        for rows in (torch.tensor(p).swapaxes(0, 1) for p in (DRAWS, NOVEL))
    ]
    assert uqbench.score(mixed[0], LABELS, ood=mixed[1]) == approx(printed)
    table, nll = pd.DataFrame(DRAWS[0], columns=names), metrics.log_loss(LABELS, DRAWS[0])
    for arguments in ((table, pd.Series(names[LABELS])), (table.assign(y=names[LABELS]),)):
        assert uqbench.score(*arguments)["nll"] == approx(nll)
    with pytest.raises(uqbench.InputError, match=r'classes=\["a", "b", "c"'):
        uqbench.score(DRAWS[0], names[LABELS])
    with pytest.raises(uqbench.InputError, match="paired by index"):
        uqbench.score(table, pd.Series(LABELS)[::-1])


def test_python_scores_a_regression():
    mean, y = RANDOM.randn(2, 50)
    nll = -stats.norm.logpdf(y, mean, 2).mean()
    assert uqbench.score({"mean": mean, "std": 2.0}, y)["nll"] == approx(nll)
    own = uqbench.Regression(torch.tensor(mean).view(1, -1, 1), torch.tensor(2.0))
    assert uqbench.score(own, y)["nll"] == approx(nll)


def test_a_models_prediction_brings_the_names_of_its_classes():
    x = np.random.RandomState(0).randn(90, 1)
    y = np.digitize(x[:, 0], [-0.5, 0.5]) - 1
    model, some = uqbench.fit("linear", x, y), y >= 0
    result = model.predict(x[some])
    expected = metrics.accuracy_score(y[some], result.mean.argmax(1) - 1)
    assert uqbench.score(result, y[some])["accuracy"] == approx(expected)
    assert expected > 0.8


@pytest.mark.parametrize("key", ["index", "file"])
def test_labels_that_show_another_order_are_refused(cli, key):
    table = pd.DataFrame({"file": [*"abcdef"], "p0": 0.3, "p1": 0.7, "label": [0, 1] * 3})
    table.drop(columns="label").to_csv("p.csv", index=key == "index")
    labels = table[["label"] if key == "index" else ["file", "label"]]
    labels.to_csv("y.csv", index=key == "index")
    assert cli("score", "p.csv", "--labels=y.csv").status == 0
    labels[::-1].to_csv("y.csv", index=key == "index")
    assert cli("score", "p.csv", "--labels=y.csv").refused(key, "different orders")


def test_ood_predictions_are_read_by_what_they_are():
    logits, far = np.random.RandomState(0).randn(2, 60, 3) * [[[3]], [[1]]]
    labels, probs = logits.argmax(1), special.softmax([logits, far], -1)
    expected = metrics.roc_auc_score(np.arange(120) >= 60, stats.entropy(probs, axis=-1).ravel())
    assert uqbench.score(logits, labels, values="logits", ood=probs[1])["auroc"] == approx(expected)
    assert uqbench.score(probs[0], labels, ood=far)["auroc"] == approx(expected)
    found = uqbench.score(logits, labels, values="logits", ood=far)
    energy = -special.logsumexp([logits, far], -1).ravel()
    assert found["auroc_energy"] == approx(metrics.roc_auc_score(np.arange(120) >= 60, energy))


@pytest.mark.parametrize("as_table", [False, True])
def test_logits_beside_probabilities_add_their_ood_scores(as_table):
    logits = np.random.RandomState(0).randn(2, 60, 3) * [[[3]], [[1]]]
    own, far = ({"probs": special.softmax(one, 1), "logits": one} for one in logits)
    if as_table:
        own, far = (
            frame(one["probs"]).join(pd.DataFrame(one["logits"]).add_prefix("logit_"))
            for one in (own, far)
        )
    found, is_novel = uqbench.score(own, LABELS, ood=far), np.arange(120) >= 60
    expected = [-special.logsumexp(logits, -1).ravel(), -logits.max(-1).ravel()]
    assert [found["auroc_energy"], found["auroc_max_logit"]] == approx(
        [metrics.roc_auc_score(is_novel, one) for one in expected]
    )


def test_the_unit_of_a_regression_only_shifts_its_nll():
    mean, y = np.random.RandomState(0).randn(2, 50)
    found = uqbench.score({"mean": 1e-14 * mean, "std": 2e-14}, 1e-14 * y)["nll"]
    assert found == approx(-stats.norm.logpdf(y, mean, 2).mean() + np.log(1e-14))
