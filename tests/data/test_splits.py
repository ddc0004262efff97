"""Groups stay together, and the future stays unseen, in test and validation rows alike."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import houses, load, said

from uqbench import InputError
from uqbench.data.config import DataConfig
from uqbench.data.frames import from_frame
from uqbench.data.own import effort_for
from uqbench.data.splits import LARGE, split_rows
from uqbench.data.tabular import from_table

pytestmark = pytest.mark.usefixtures("uncounted")


def splits_of(table, count=None, **settings):
    examples = from_table(from_frame(table), DataConfig(target="y", **settings))
    return [[table.iloc[rows] for rows in parts] for parts in split_rows(examples, count)]


def visits(seed, classifies, rows=150):
    random = np.random.RandomState(seed)
    days = np.datetime64("2023-12-01") + random.randint(60, size=rows)
    table = pd.DataFrame({"x": random.randn(rows), "day": pd.Series(days).dt.strftime("%d/%m/%Y")})
    y = random.rand(rows)
    return table.assign(site=random.randint(25, size=rows), y=y < 0.2 if classifies else y)


@given(st.integers(0, 99), st.booleans(), st.sampled_from(["group", "time", "both"]))
def test_no_group_or_moment_lies_in_two_parts(seed, classifies, rule):
    table = visits(seed, classifies)
    settings = {"group": "site" * (rule != "time"), "time": "day" * (rule != "group")}
    splits = splits_of(table, **settings)
    tested = pd.concat(test for _, _, test in splits).index
    assert (len(splits), tested.is_unique) == (5, True)
    assert rule != "group" or len(tested) == len(table)
    for earlier, later in (pair for parts in splits for pair in combinations(parts, 2)):
        assert rule == "time" or not {*earlier["site"]} & {*later["site"]}
        last, first = (pd.to_datetime(part["day"], dayfirst=True) for part in (earlier, later))
        assert rule == "group" or last.max() < first.min()


def test_the_first_split_in_time_tests_the_latest_rows():
    table = visits(0, False).assign(day=np.arange(150))
    assert sorted(splits_of(table, time="day")[0][2]["day"]) == list(range(135, 150))
    assert sorted(splits_of(table, 1, time="day")[0][2]["day"]) == list(range(120, 150))


def test_few_groups_make_fewer_folds_and_too_few_are_refused():
    table = visits(0, True)
    assert len(splits_of(table.assign(site=table["site"] % 3), group="site")) == 3
    with pytest.raises(InputError, match="2 groups are too few"):
        splits_of(table.assign(site=table["site"] % 2), group="site")
    with pytest.raises(InputError, match="dates or numbers"):
        splits_of(table.assign(day="early"), time="day")


def test_the_options_reach_the_data_and_the_group_is_no_input(cli):
    houses().to_csv("own.csv")
    options = ["--data=own.csv", "--target=price", "--methods=map", "--dry-run"]
    assert "3 groups of 'town'" in cli("run", *options, "--group=town").err
    assert "the past by 'area'" in cli("run", *options, "--time=area").err
    assert cli("run", *options, "--group=price").refused("is the target")
    assert load("own.csv", target="price", group="town").train.x.shape[1] == 3


def test_the_budget_grows_with_the_rows_but_no_faster():
    assert [effort_for(rows) for rows in (100, 8000, 32_000, 800_000)] == [1, 1, 2, 10]
    np.savez("large.npz", x=np.random.RandomState(0).randn(LARGE, 1), y=np.arange(LARGE) % 2)
    task = load("large.npz")
    assert (task.effort, len(task.test), "fold" in said(task)) == (1.25, LARGE / 5, False)


def test_a_class_in_the_test_rows_alone_is_named():
    x, y = np.random.RandomState(0).randn(60, 2), np.resize(["oak", "elm"], 60)
    y[-5:] = "yew"
    np.savez("own.npz", x_train=x[:40], y_train=y[:40], x_test=x[40:], y_test=y[40:])
    assert "so misses it: 'yew'" in said(load("own.npz"))


@pytest.mark.parametrize("settings", [{}, {"group": "site"}, {"time": "day"}])
def test_a_row_and_its_copy_lie_on_one_side(settings):
    table = visits(0, True)
    copies = table[:60].assign(site=(table["site"] + 1) % 25) if "group" in settings else table[:60]
    table = pd.concat([table, copies], ignore_index=True)
    splits = splits_of(table, **settings)
    for a, b in (pair for parts in splits for pair in combinations(parts, 2)):
        assert not {*a["x"]} & {*b["x"]}
    assert "time" in settings or sum(len(test) for *_, test in splits) == len(table)


def test_rows_that_repeat_by_chance_are_independent():
    table = pd.DataFrame(np.random.RandomState(0).randint(3, size=(300, 3)), columns=[*"aby"])
    assert {len(test) for *_, test in splits_of(table)} == {60}


def test_an_id_that_repeats_stays_on_one_side():
    table = visits(0, True).rename(columns={"site": "patient_id"})
    for a, b in (pair for parts in splits_of(table) for pair in combinations(parts, 2)):
        assert not {*a["patient_id"]} & {*b["patient_id"]}
    train, _, test = splits_of(table, categorical=("patient_id",))[0]
    assert {*train["patient_id"]} & {*test["patient_id"]}
    with pytest.raises(InputError, match=r'group="patient_id" or group="wardId"'):
        splits_of(table.assign(wardId=table["patient_id"] % 7))
