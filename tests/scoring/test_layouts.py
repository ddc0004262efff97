"""`uqbench score` reads what frameworks write, and refuses what could be read in two ways."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx  # noqa: PT013
from scipy import special, stats
from sklearn import metrics

from uqbench.data.predictions.reading import read_predictions
from uqbench.data.predictions.records import ScoreOptions

RANDOM = np.random.RandomState(0)
LOGITS = RANDOM.randn(30, 3) * 2
PROBS, Y = special.softmax(LOGITS, 1), np.arange(30) % 3
NAMES = np.array(["cat", "dog", "sea lion"])
P, BITS = RANDOM.uniform(0.02, 0.98, 30), np.arange(30) % 2
MEAN, STD, DRAWS = RANDOM.randn(30), RANDOM.uniform(0.5, 2, 30), RANDOM.randn(5, 30)
TARGET = MEAN + 1.5 * RANDOM.randn(30)
BOUNDS = pd.DataFrame(
    {"predicted": MEAN, "lower_bound": MEAN - STD, "upper_bound": MEAN + 2 * STD, "y": TARGET}
)
EXTRA = {"id": range(30), "prediction": Y[::-1], "entropy": stats.entropy(PROBS, axis=1)}


def table(values=None, headers=(), **columns):
    own = {} if values is None else dict(zip(headers, values.T, strict=True))
    return pd.DataFrame(own | columns)


def named(pattern, values=PROBS, names=NAMES, **columns):
    return table(values, [pattern.format(name) for name in names], **columns)


def lines(*items):
    return "".join(f"{item}\n" for item in items)


def save(name, content):
    if isinstance(content, pd.DataFrame):
        content.to_csv(name, index=False)
    elif isinstance(content, str):
        Path(name).write_text(content)
    elif isinstance(content, dict):
        np.savez(name, **content)
    elif name.endswith(".npy"):
        np.save(name, content)
    else:
        np.savetxt(name, content, delimiter="," if name.endswith(".csv") else " ")
    return name


@pytest.fixture
def run(cli):
    """A case is a file's content; or its name and content, then options and a file of labels."""

    def command(case):
        if not isinstance(case, tuple):
            case = ("own.npz" if isinstance(case, dict) else "own.csv", case)
        more = [f"--labels={save(*one)}" if isinstance(one, tuple) else one for one in case[2:]]
        return cli("score", save(*case[:2]), *more)

    return command


def values(result, *names):
    assert result.status == 0, result
    return pd.read_csv(io.StringIO(result.out), index_col="metric")["value"][[*names]].tolist()


def cases(own):
    return pytest.mark.parametrize("case", own.values(), ids=own)


@cases(
    {
        **{
            pattern: named(pattern, label=NAMES[Y], **EXTRA)
            for pattern in ("{}", "p_{}", "prob_{}", ".pred_{}", "{}_prob", "P({})", "my net.{}")
        },
        **{
            f"{pattern} and {label}": named(pattern, names=range(3), **{label: Y}, **EXTRA)
            for pattern, label in (
                *(("{}", "y"), ("proba_{}", "y_true"), ("class_{}", "target")),
                *(("prob_class_{}", "class"), ("score{}", "Truth")),
            )
        },
        "logits": named("logit_{}", LOGITS, range(3), label=Y, **EXTRA),
        "logits under the classes' names": (
            *("own.csv", named("{}", LOGITS, label=NAMES[Y]), "--values=logits"),
        ),
        "logits and probabilities": named("logit_{}", -LOGITS).join(named("p_{}", y=NAMES[Y])),
        "one-hot labels too": named("is_{}", np.eye(3)[Y]).join(named("m_{}", y=NAMES[Y])),
        "tidymodels": named(".pred_{}", truth=NAMES[Y], **{".pred_class": NAMES[Y[::-1]]}),
        "a class named draw": table(
            PROBS, ["home", "draw", "away"], y=np.array(["home", "draw", "away"])[Y]
        ),
        "percentages": named("{}", 100 * PROBS, label=NAMES[Y]),
        "labels from 1": named("p{}", names=range(3), label=Y + 1),
        "labels from 1, columns reversed": named("p{}", names=range(3), label=Y + 1).iloc[:, ::-1],
        "--classes, columns reversed": (
            *("own.csv", named("p{}", names=range(3), label=NAMES[Y]).iloc[:, ::-1]),
            "--classes=cat,dog,sea lion",
        ),
        "classes named like bounds": table(
            PROBS, ["low", "mid", "high"], y=np.array(["low", "mid", "high"])[Y]
        ),
        "both from 1": named("p{}", names=[1, 2, 3], label=Y + 1.0),
        "classes with gaps": named("p_{}", names=[-1, 4, 10], y=np.array([-1, 4, 10])[Y]),
        "names in order, numbered labels": named("p_{}", label=Y),
        "a title": "Test set, final\n" + named("p_{}", y_true=NAMES[Y]).to_csv(index=False),
        "savetxt's header": "# " + named("p_{}", label=NAMES[Y]).to_csv(index=False),
        "--classes for numbers": (
            *("own.csv", named("p_{}", label=(Y + 1) % 3)),
            "--classes=sea lion,cat,dog",
        ),
        "--columns": (
            *("own.csv", named("a_{}", PROBS[::-1]).join(named("b_{}", kind=NAMES[Y]))),
            *("--columns=b_*", "--target=kind"),
        ),
        "--target by position": ("own.txt", np.c_[Y, PROBS], "--target=1"),
        "npz logits": {"logits": LOGITS, "labels": Y},
        "npz of scikit-learn": {"y_proba": PROBS, "y_true": NAMES[Y], "classes": NAMES},
        "npz without names": (
            *("own.npz", {"arr_0": PROBS, "arr_1": Y}),
            *("--columns=arr_0", "--target=arr_1"),
        ),
        "npy": ("own.npy", PROBS.astype(np.float32), ("y.npy", Y)),
        "npy of draws": ("own.npy", np.stack([PROBS, PROBS]), ("y.npy", Y[:, None] + 1)),
        "npy of log-probabilities": ("own.npy", np.log(PROBS), ("y.txt", Y)),
        "npy of logits": ("own.npy", LOGITS, "--values=logits", ("y.txt", lines(*Y))),
        "savetxt, one-hot": ("own.txt", PROBS, ("y.npy", np.eye(3)[Y])),
        "headerless, one-hot text": ("own.csv", PROBS, ("y.csv", np.eye(3)[Y])),
        "labels under any header": ("own.csv", PROBS, ("y.csv", lines("digit", *Y))),
        "labels under pandas' header": ("own.csv", PROBS, ("y.csv", lines(0, *Y))),
        "labels with an index": ("own.csv", PROBS, ("y.csv", pd.Series(Y).to_csv())),
        "words without a header": ("own.csv", named("{}"), ("y.txt", lines(*NAMES[Y]))),
        "words with a header": ("own.csv", named("{}"), ("y.csv", lines("pet", *NAMES[Y]))),
        "words in an array": (
            *("own.npy", PROBS, ("y.npy", NAMES[Y].astype(bytes))),
            "--classes=cat,dog,sea lion",
        ),
        "get_dummies": ("own.csv", named("{}"), ("y.csv", pd.get_dummies(table(pet=NAMES[Y])))),
        "labels matched by id": (
            *("own.csv", named("p_{}", **EXTRA)),
            ("y.csv", table(id=range(30), label=NAMES[Y])[::-1]),
        ),
        "uqbench predict": (
            "own.csv",
            named("p_{}", row=range(1, 31), prediction=NAMES[Y[::-1]], set="cat|dog").assign(
                set_size=2, entropy=P, mutual_information=P / 9, flags=""
            ),
            *(("data.csv", table(size=P, pet=NAMES[Y])), "--target=pet"),
        ),
    }
)
def test_three_classes(run, case):
    expected = [metrics.accuracy_score(Y, PROBS.argmax(1)), metrics.log_loss(Y, PROBS)]
    assert values(run(case), "accuracy", "nll") == approx(expected)


@cases(
    {
        **{name: table(label=BITS, **{name: P}) for name in ("p1", "prob", "score")},
        "p0": table(y=BITS, p0=1 - P, **EXTRA),
        "p_cat": table(y=NAMES[BITS], p_cat=1 - P),
        "true and false": table(y=BITS == 1, probability=P),
        "true and false, two columns": table(y=BITS == 1, p0=1 - P, p1=P),
        "signs": table(y=2 * BITS - 1, p=P),
        "a p-value too": table(y=BITS, score=P, p_value=P[::-1]),
        "two series": ("own.csv", lines(0, *P), ("y.csv", lines(0, *BITS))),
        "signs in names": table(y=np.array(["<=5", ">5"])[BITS], **{"p_<=5": 1 - P, "p_>5": P}),
        "a logit": table(y=BITS, logit=special.logit(P)),
        "one-hot features too": table(y=BITS, sex_0=Y == 0, sex_1=Y > 0, prob=P) * 1,
        "--positive": ("own.csv", table(y=NAMES[BITS], prob=1 - P), "--positive=cat"),
        "--positive 0": ("own.csv", table(y=BITS, prob=1 - P), "--positive=0"),
        "--values": ("own.csv", table(y=BITS, mean=P, std=P / 9), "--values=probabilities"),
        "npy": ("own.npy", P, ("y.npy", BITS == 1)),
        "Keras": ("own.npy", P[:, None], ("y.npy", np.eye(2)[BITS])),
        "savetxt": ("own.txt", P, ("y.txt", BITS)),
    }
)
def test_one_probability(run, case):
    expected = [metrics.accuracy_score(BITS, P > 0.5), metrics.log_loss(BITS, P)]
    assert values(run(case), "accuracy", "nll") == approx(expected)


def test_sums_a_hair_above_1(run):
    result = run({"probs": [[1.00002, 0.00001], [0.25, 0.75003]], "labels": [0, 1]})
    assert values(result, "accuracy", "nll") == approx([1, -np.log(0.75) / 2], abs=1e-4)


def test_a_class_that_no_row_has_still_counts(run):
    result = run(named("{}", label=NAMES[BITS], **EXTRA, age=np.arange(30) + 20))
    assert values(result, "nll") == approx([metrics.log_loss(BITS, PROBS, labels=[0, 1, 2])])


@cases(
    {
        "npz": {"probs": PROBS, "labels": BITS + 1},
        "table": named("p{}", names=range(3), label=BITS + 1),
    }
)
def test_labels_that_could_count_from_0_or_1_are_refused_in_every_layout(run, case):
    assert run(case).refused("--classes 0,1,2", "--classes 1,2,3")
    name = "own.npz" if isinstance(case, dict) else "own.csv"
    nll = metrics.log_loss(BITS + 1, PROBS, labels=[0, 1, 2])
    assert values(run((name, case, "--classes=0,1,2")), "nll") == approx([nll])


@cases(
    {
        "mean and std": table(y=TARGET, mean=MEAN, std=STD),
        "variance": table(y_true=TARGET, y_pred=MEAN, variance=STD**2, p5=MEAN - 1, p95=MEAN + 1),
        "--columns": (
            "own.csv",
            table(y=TARGET, b=STD, a=MEAN),
            "--columns=a,b",
            "--values=mean-std",
        ),
        "a variance under any name": (
            *("own.csv", table(y=TARGET, logp=MEAN, logp_var=STD**2)),
            *("--columns=logp,logp_var", "--values=mean-variance"),
        ),
        "the spread named first": (
            *("own.csv", table(y=TARGET, logp=MEAN, logp_sd=STD)),
            *("--columns=logp_sd,logp", "--values=mean-std"),
        ),
        "npz with a variance": {"mean": MEAN, "var": STD**2, "y": TARGET},
        "npy with a variance": (
            *("own.npy", np.c_[MEAN, STD**2], ("y.txt", TARGET), "--values=mean-variance"),
        ),
        "others that sum to 1": table(y=TARGET, mean=MEAN, std=STD, sand=P, clay=1 - P),
        "npz": {"mu": MEAN[:, None], "sigma": STD, "y": TARGET},
        "npy": ("own.npy", np.c_[MEAN, STD], ("y.txt", TARGET), "--values=mean-std"),
        "uqbench predict": (
            "own.csv",
            table(row=range(30), prediction=MEAN, std=STD, spread_std=P, low=MEAN - 2).assign(
                high=MEAN + 2, conformal_low=-np.inf, conformal_high=np.inf, flags=""
            ),
            ("y.csv", table(price=TARGET)),
        ),
    }
)
def test_means_with_standard_deviations(run, case):
    z = (TARGET - MEAN) / STD
    crps = STD * (z * (2 * stats.norm.cdf(z) - 1) + 2 * stats.norm.pdf(z) - np.pi**-0.5)
    expected = [
        metrics.root_mean_squared_error(TARGET, MEAN),
        -stats.norm.logpdf(TARGET, MEAN, STD).mean(),
        *(crps.mean(), np.mean(np.abs(z) < 1.959964)),
    ]
    assert values(run(case), "rmse", "nll", "crps", "coverage95") == approx(expected)


@cases(
    {
        "columns": named("draw_{}", DRAWS.T, range(5), y=TARGET, id=range(30)),
        "rows": table(id=np.tile(range(30), 5), draw=np.arange(150) // 30, y=np.tile(TARGET, 5))
        .assign(prediction=DRAWS.ravel())
        .sample(frac=1, random_state=0),
        "npz": {"samples": DRAWS, "targets": TARGET},
        "npy": ("own.npy", DRAWS, ("y.npy", TARGET), "--values=draws"),
        "savetxt": ("own.txt", DRAWS.T, ("y.txt", TARGET), "--values=draws"),
        "--columns": (
            *("own.csv", named("net{}", DRAWS.T, range(5), y=TARGET)),
            *("--columns=net*", "--values=draws"),
        ),
    }
)
def test_the_draws_of_a_regression(run, case):
    crps = np.abs(DRAWS - TARGET).mean() - np.abs(DRAWS[:, None] - DRAWS).mean() / 2
    nll = -stats.norm.logpdf(TARGET, DRAWS.mean(0), DRAWS.std(0)).mean()
    assert values(run(case), "nll", "crps") == approx([nll, crps])


@cases(
    {
        "by their names": ("own.csv", BOUNDS),
        "with a point": (
            *("own.csv", BOUNDS, "--values=interval"),
            "--columns=predicted,lower_bound,upper_bound",
        ),
        "quantiles": (
            *("own.csv", BOUNDS.set_axis(["q50", "q10", "q90", "y"], axis=1)),
            *("--values=interval", "--columns=q10,q50,q90"),
        ),
        "beside a spread": ("own.csv", BOUNDS.assign(std=9), "--values=interval"),
        "npz": ("own.npz", {"lower": MEAN - STD, "upper": MEAN + 2 * STD, "y": TARGET}),
        "npy": ("own.npy", BOUNDS.to_numpy()[:, 1:3], ("y.npy", TARGET), "--values=interval"),
    }
)
def test_intervals(run, case):
    low, high = BOUNDS["lower_bound"], BOUNDS["upper_bound"]
    losses = [metrics.mean_pinball_loss(TARGET, q, alpha=a) for q, a in ((low, 0.1), (high, 0.9))]
    expected = [BOUNDS["y"].between(low, high).mean(), 3 * STD.mean(), 10 * sum(losses)]
    result = run((*case, "--level=0.8"))
    assert values(result, "coverage", "width", "interval_score") == approx(expected)


def test_a_gaussian_is_scored_by_its_central_interval_at_a_level(run):
    result = run(("own.csv", table(y=TARGET, mean=MEAN, std=STD), "--level=0.5"))
    assert values(result, "width") == approx([2 * stats.norm.ppf(0.75) * STD.mean()])


def test_a_lone_p0_is_class_0_with_or_without_an_index(run):
    for index in (True, False):
        result = run(("own.csv", table(p0=P).to_csv(index=index), ("y.npy", BITS)))
        assert values(result, "accuracy") == approx([np.mean((P < 0.5) == BITS)])


def test_an_ensemble_of_means_and_standard_deviations(run):
    wide = named("mean_{}", DRAWS.T, range(5), y=TARGET).assign(
        **{f"std_{i}": STD for i in range(5)}
    )
    nll = -stats.norm.logpdf(TARGET, DRAWS.mean(0), np.hypot(DRAWS.std(0), STD)).mean()
    assert values(run(wide), "nll") == approx([nll])


@pytest.mark.parametrize(
    ("case", "words"),
    [
        (("own.npy", PROBS, ("y.npy", BITS + 1)), ["--classes 0,1,2", "--classes 1,2,3"]),
        (("own.npy", PROBS, ("y.npy", NAMES[Y])), ["'cat'", "--classes cat,dog,sea lion"]),
        (named("p_{}", names=["b", "c", "a"], y=Y), ["--classes b,c,a", "--classes a,b,c"]),
        (table(y=NAMES[BITS], prob=P), ["--positive cat", "--positive dog"]),
        (table(y=BITS, model_0=P), ["--columns", "--values"]),
        (named("{}", names=range(3), y=BITS + 1), ["--classes 0,1,2", "--classes 1,2,3"]),
        (named("q{}", DRAWS[:3].T, [5, 50, 95], y=TARGET), ["--columns", "--values"]),
        (table(y=BITS + 1, p1=P), ["--positive 1", "--positive 2"]),
        (table(y=BITS, score=np.maximum(P, 1 - P)), ["--positive 1", "predicted class"]),
        (("own.npy", LOGITS, ("y.npy", Y)), ["--values", "logits", "draws"]),
        (("own.txt", np.c_[MEAN, STD], ("y.txt", TARGET)), ["--values", "mean-std"]),
        (table(y=BITS, mean=P, std=P / 9), ["--values probabilities", "--values mean-std"]),
        (named("p_{}", y=Y, target=BITS), ["'y' or 'target'", "--target"]),
        (
            named("a_{}", PROBS[::-1]).join(named("b_{}", y=NAMES[Y])),
            ["a_cat", "b_cat", "--columns"],
        ),
        (named("{}", LOGITS, y=NAMES[BITS]), ["--values", "--columns"]),
        (("own.npy", np.outer(MEAN, STD), ("y.npy", TARGET), "--values=draws"), ["[draws, n, 1]"]),
        (("own.npy", DRAWS[:3], ("y.npy", TARGET)), ["--values", "--columns"]),
        (("own.npy", PROBS.T, ("y.npy", Y), "--values=probabilities"), ["3 rows", "30 labels"]),
        (("own.csv", BOUNDS, "--columns=predicted,lower_bound,upper_bound"), ["--level 0.9"]),
        (("own.csv", BOUNDS.set_axis([*"abcy"], axis=1), "--columns=a,b,c"), ["--values"]),
        (("own.csv", table(y=BITS, a=P, p1=P), "--columns=a,p1"), ["--values"]),
        (
            (
                "own.csv",
                table(y=TARGET, mean=MEAN, std=STD, low=MEAN, high=MEAN + 1),
                "--level=0.9",
            ),
            ["--values interval", "--values mean-std"],
        ),
        (("own.csv", BOUNDS, "--level=90"), ["between 0 and 1"]),
        (("own.csv", named("p_{}", y=Y), "--level=0.9"), ["for a regression"]),
        (
            ("own.csv", table(y=TARGET, low=np.r_[9, MEAN[1:]], high=MEAN + 1), "--level=0.9"),
            ["line 2", "above the upper"],
        ),
        (
            ("own.csv", table(y=TARGET, a=MEAN, aVar=STD), "--columns=a,aVar", "--values=mean-std"),
            ["'aVar'", "--values mean-variance"],
        ),
        (
            (
                "own.npz",
                {"y": TARGET, "a": MEAN, "sd": STD},
                "--columns=a,sd",
                "--values=mean-variance",
            ),
            ["'sd'", "--values mean-std"],
        ),
        (
            table(y=[*(5 + TARGET), (5 + TARGET).sum()], mean=5, std=1),
            ["line 32", "totals"],
        ),
        (named("p_{}", y=["cow", *NAMES[Y][1:]]), ["line 2", "'cow'"]),
        (named("p_{}", y=[*NAMES[Y][1:], ""]), ["line 31", "missing"]),
        (table(y=Y, p1=P), ["two classes", "0, 1, 2"]),
        (table(y=BITS, prediction=BITS), ["--columns"]),
        (table(y=TARGET, prediction=MEAN), ["no uncertainty"]),
        (table(y=TARGET, mean=MEAN, std=-STD), ["line 2", "negative"]),
        (table(y=[*TARGET[1:], "high"], mean=MEAN, std=STD), ["line 31", "'high'"]),
        (("own.npy", PROBS), ["--labels"]),
        (("own.npy", PROBS, ("y.txt", lines(0, *Y))), ["30 rows", "31 labels"]),
        (("own.npy", PROBS, ("y.npy", np.eye(4)[Y])), ["3 classes", "labels 4"]),
        (("own.csv", named("p_{}", y=Y), ("y.npy", Y[::-1])), ["line 2", "leave out --labels"]),
        (("own.npy", np.array([{}]), ("y.npy", Y)), ["never unpickled"]),
        (("own.npy", "label,p0", ("y.npy", Y)), ["not a readable .npy"]),
    ],
)
def test_doubts_and_faults_are_refused_with_the_cause(run, case, words):
    result = run(case)
    assert result.refused(*words), result.err


def test_the_size_of_an_npy_file_is_checked_before_it_is_read(cli, monkeypatch):
    with Path("huge.npy").open("wb") as stream:
        header = {"descr": "<f8", "fortran_order": False, "shape": (10**11, 10)}
        np.lib.format.write_array_header_1_0(stream, header)
    assert cli("score", "huge.npy").refused("not a readable")
    monkeypatch.setattr("uqbench.data.arrays.MAX_BYTES", 500)
    assert cli("score", save("bytes.npy", np.zeros(100, np.uint8))).refused("limit")


def test_unfamiliar_inputs_in_the_same_layout(run):
    novel = LOGITS[:20] / 3
    entropy = stats.entropy(special.softmax(np.r_[LOGITS, novel], 1), axis=1)
    expected = [metrics.roc_auc_score(np.arange(50) >= 30, entropy)]
    save("novel.csv", named("{}", special.softmax(novel, 1), id=range(20)))
    save("novel.npy", novel)
    for name in ("novel.csv", "novel.npy"):
        result = run(("own.csv", named("logit_{}", LOGITS, y=NAMES[Y]), f"--ood={name}"))
        assert values(result, "auroc") == approx(expected)


PARTS = ["kl", "mo", "pr", "tu", "vw"], ["", " ", "_", "-"], ["", "k", "s", "0", "7"], ["z"]


@given(
    st.lists(
        st.tuples(*map(st.sampled_from, PARTS)).map("".join),
        min_size=2,
        max_size=5,
        unique=True,
    ),
    st.sampled_from(["", "p_", "prob_", ".pred_", "logit_", "net2."]),
    st.integers(0, 1000),
)
def test_neither_names_nor_the_order_of_columns_change_a_labels_probability(names, prefix, seed):
    random = np.random.RandomState(seed)
    probs, labels = random.dirichlet([3] * len(names), 8), random.randint(len(names), size=8)
    held = np.log(probs) + 3 if prefix == "logit_" else probs
    frame = named(prefix + "{}", held, names, y=np.array(names)[labels], id=range(8), entropy=0.3)
    frame.sample(frac=1, axis=1, random_state=seed).to_csv("own.csv", index=False)
    found = read_predictions(Path("own.csv"), ScoreOptions())
    assert found.probs[0, range(8), found.labels] == approx(probs[range(8), labels])


@pytest.mark.parametrize(
    ("files", "advice"),
    [
        ("doubtful.csv", "with a decimal point"),
        ("own.npy --labels=bare.csv", "add a header"),
        ("own.npy --labels=two.xlsx", "a file of its own"),
    ],
)
def test_no_refusal_suggests_a_setting_which_score_lacks(cli, files, advice):
    save("own.npy", PROBS)
    save("doubtful.csv", 'y,mean,std\n"1,234",1,1\n"2,345",2,1\n')
    save("bare.csv", np.c_[P, Y])
    with pd.ExcelWriter("two.xlsx") as book:
        for name in ("a", "b"):
            table(y=Y).to_excel(book, sheet_name=name)
    result = cli("score", *files.split(), "--target=y")
    assert result.refused(advice), result.err
    assert "--set" not in result.err
