"""What becomes of each column, and what the user is told about it."""

import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import load, said

from uqbench import InputError
from uqbench.data.config import DataConfig
from uqbench.data.inference import infer_column
from uqbench.data.sources import read_table

RANDOM = np.random.RandomState(0)
N = 120
BASE = pd.DataFrame({"noise": RANDOM.randn(N), "kind": np.repeat(["a", "b"], N // 2)})


def loaded(target="kind", sep=",", settings=None, **columns):
    BASE.assign(**columns).to_csv("t.csv", index=False, sep=sep)
    return load("t.csv", target=target, **(settings or {}))


def read(cells, **settings):
    """As a column of a text file."""
    pd.DataFrame({"x": cells, "other": "a"}).to_csv("cells.csv", index=False)
    table, config = read_table(Path("cells.csv"), "x"), DataConfig(**settings)
    return infer_column(table, "x", config).read(table, config).tolist()


COUNTERS = {
    "from 1": np.arange(1, N + 1),
    "as floats": np.arange(N) + 1001.0,
    "downwards": np.arange(N)[::-1],
    "in tens": 10 * np.arange(N),
    "with gaps": RANDOM.randint(1, 9, N).cumsum(),
    "shuffled": RANDOM.permutation(N),
    "one twice": np.arange(N).clip(1),
    "as text": [f"P{i:04}" for i in range(N)],
}


@pytest.mark.parametrize("form", COUNTERS)
def test_a_counter_is_left_out_if_its_name_says_so_and_is_otherwise_in_doubt(form):
    for name in ("id", "Serial No.", "instant"):
        task = loaded(**{name: COUNTERS[form]})
        assert (task.train.x.shape[1], f"{name!r}" in said(task)) == (1, True)
    if form == "as text":
        assert "left out 'dose'" in said(loaded(dose=COUNTERS[form]))
        return
    with pytest.raises(InputError, match=r"quantity or only number.*numeric=dose.*ignore=dose"):
        loaded(dose=COUNTERS[form])
    assert loaded(dose=COUNTERS[form], settings={"ignore": ("dose",)}).train.x.shape[1] == 1


def test_measures_that_are_whole_numbers_stay_and_so_does_a_counter_on_request():
    age, salary = RANDOM.randint(18, 90, N), RANDOM.randint(20_000, 90_000, N)
    assert loaded(age=age, salary=salary, sorted=np.sort(salary)).train.x.shape[1] == 4
    assert loaded(year=np.arange(N), settings={"numeric": ("year",)}).train.x.shape[1] == 2


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["(1,200.50)", "$(3)", "4-", "-$5", "$ 6"], [-1200.5, -3, -4, -5, 6]),
        (["1 234,50 zł", "3,25\u00a0zł"], [1234.5, 3.25]),
        (["CHF 1'000", "CHF 2.5"], [1000, 2.5]),
        (["45%", "(2.5%)", "7 %"], [0.45, -0.025, 0.07]),
        (["45,1 mm", "7mm", "\u22122 mm"], [45.1, 7, -2]),
        (["1 day", "2 Days"], [1, 2]),
        (["18:30", "0:06"], [18.5, 0.1]),
        (["18:30:00", "0:00:36"], [18.5, 0.01]),
    ],
)
def test_written_numbers(cells, values):
    assert read(cells) == values


@pytest.mark.parametrize(
    ("cells", "fault"),
    [
        (["5%", "6%", "7"], "'7' in 'x' has no unit"),
        (["$5", "$6", "€7"], "'€7' in 'x' is in €"),
        (["45:10", "59:30", "1:00:30"], "hours and minutes, or minutes and seconds"),
        (["₹500", "₹600", "₹1,23,456"], "is not a number"),
        (["2020-01-01 08:00Z", "2020-01-01 09:00+02:00", "2020-01-01 10:00"], "has no time zone"),
        (["2020-01-01 08:00Z", "2020-01-01 09:00Z", "2020-01-01 10:00 EST"], "is not a date"),
        (["13/01/2020", "14/01/2020", "01/15/2020"], "starts with its month"),
    ],
)
def test_a_training_cell_that_is_unlike_the_others_is_refused_with_its_line(cells, fault):
    with pytest.raises(InputError, match=f"line 4: .*{fault}"):
        read(cells)


def test_measurements_in_two_units_are_refused():
    lengths = RANDOM.uniform(1, 90, N).round(1)
    with pytest.raises(InputError, match=r"is in cm.*are in mm.*categorical=size"):
        loaded(size=[f"{v} {'mm' if v > 30 else 'cm'}" for v in lengths])


@pytest.mark.parametrize("cells", [["1st", "2nd", "3rd"], ["01067", "10115"], ["1", "01"]])
def test_ordinals_and_codes_with_leading_zeros_are_categories(cells):
    assert read(cells) == cells


def test_a_leading_zero_in_one_row_of_many_makes_codes():
    assert read(["10115"] * 5000 + ["01067"])[-1] == "01067"


def test_a_quarter_of_text_makes_text_unless_it_could_mark_missing_numbers():
    tickets = [f"QX {i % 3}" if i % 4 == 0 else str(i % 7) for i in range(N)]
    assert "'ticket' is categorical" in said(loaded(ticket=tickets))
    weights = [
        "unknown" if i % 4 == 0 else f"{value:.2f}" for i, value in enumerate(RANDOM.rand(N))
    ]
    with pytest.raises(InputError, match=r"'unknown'.*categorical=weight.*missing="):
        loaded(weight=weights)
    assert "30 in 'weight'" in said(loaded(weight=weights, settings={"missing": ("unknown",)}))
    assert np.isnan(read([1.5, -999.0], missing=("-999",))[1])


@pytest.mark.parametrize("target", ["kind", "level"])
@pytest.mark.parametrize(("mark", "mean"), [(-200, 10), (-200, 1100), (9999, 50), (-999.9, 0)])
def test_a_number_that_recurs_far_from_all_others_is_in_doubt(target, mark, mean):
    level = np.where(np.arange(N) % 6, mean + (1 + mean / 6) * RANDOM.randn(N), mark)
    with pytest.raises(InputError, match=rf"20 of 120.*\.missing={mark}.*not_missing={mark}"):
        loaded(target, level=level)
    kept, dropped = (
        loaded(target, level=level, settings={name: (str(mark),)})
        for name in ("not_missing", "missing")
    )
    assert "20 " not in " ".join(kept.warnings) + kept.notes[-1].partition("with about")[0]
    assert ("left out 20 row" if target == "level" else "20 in 'level'") in said(dropped)


def test_zeros_signs_and_wide_steps_are_ordinary_values():
    gains = np.where(np.arange(N) % 3, 0, RANDOM.uniform(4000, 5000, N))
    columns = {"sign": np.resize([-1, 0, 1], N), "dose": np.resize([0.1, 1, 10, 100, 1000], N)}
    assert loaded(gains=gains, **columns).train.x.shape[1] == 4


@given(
    st.lists(st.dates(pd.Timestamp("1971").date(), pd.Timestamp("2060").date()), max_size=6),
    st.sampled_from(
        ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y", "%Y%m%d", "%B %d, %Y"]
    ),
)
def test_dates_read_back(days, form):
    days = pd.to_datetime([*days, pd.Timestamp("2024-01-31").date()])
    assert read(days.strftime(form)) == (days - pd.Timestamp(0)).days.tolist()


def test_times_and_doubtful_dates():
    assert read(["1970-01-02T08:00+02:00", "1970-01-01 6:00 PM UTC"]) == [1.25, 0.75]
    with pytest.raises(InputError, match=r"'01/02/1970'.*dayfirst"):
        read(["01/02/1970", "01/03/1970"])
    assert read(["01/02/1970", "01/03/1970"], dayfirst=True) == [31, 59]
    assert read(["May", "10:30", "1-2"]) == ["may", "10:30", "1-2"]


@pytest.mark.parametrize("cell", ["1970-02-03", "1970/02/03", "19700203", "1970-02-03 00:00"])
def test_a_date_that_starts_with_its_year_is_never_day_first(cell):
    assert read([cell], dayfirst=True) == [33]
    assert read(["13/01/1970", cell]) == [12, 33]


def test_a_year_of_two_digits_lies_within_50_years_of_today():
    years = pd.Timestamp.now().year + np.array([-49, 48])
    days = pd.to_datetime([f"{year}-01-31" for year in years])
    assert read(days.strftime("%d/%m/%y")) == (days - pd.Timestamp(0)).days.tolist()


def test_a_date_gives_its_time_and_its_place_in_the_week():
    days = np.datetime64("2020-01-01") + np.arange(N) // 2
    task = loaded(day=days.astype(str))
    elapsed, _, *week = task.train.x.T
    assert "'day' is read as time, and spans 59 days" in said(task)
    assert 55 <= elapsed.max() - elapsed.min() <= 59
    assert len(week[0].round(decimals=4).unique()) == 7


def test_a_class_called_na_is_in_doubt_only_among_such_codes():
    regions = np.resize(["EU", "NA", "AS"], N)
    with pytest.raises(InputError, match=r"not_missing=NA.*\.missing=NA"):
        loaded(kind=regions)
    assert loaded(kind=regions, settings={"not_missing": ("NA",)}).class_rows["NA"] == 40
    assert loaded(kind=regions, settings={"missing": ("NA",)}).classes == 2
    assert "left out 40 row" in said(loaded(kind=np.resize(["yes", "NA", "no"], N)))
    assert "'region' is categorical, with 3" in said(loaded(region=regions))


def test_classes_that_differ_in_letter_case_are_in_doubt():
    answers = np.resize(["yes", "Yes", "no"], N)
    with pytest.raises(InputError, match="one class or two"):
        loaded(kind=answers)
    assert loaded(kind=answers, settings={"categorical": ("kind",)}).classes == 3


def test_a_point_that_may_group_thousands_is_in_doubt():
    prices = [f"{3 + 0.037 * i:.3f}" for i in RANDOM.permutation(N)]
    with pytest.raises(InputError, match=r"decimal=\..*decimal=,"):
        loaded("price", "\t", price=prices, noise=np.arange(N) % 5)
    assert load("t.csv", target="price", decimal=",").test.y.min() >= 3000
    assert loaded("price", "\t", price=prices).test.y.max() < 8


def test_spellings_that_look_alike_are_one_category():
    forms = [unicodedata.normalize(form, "São Tomé") for form in ("NFC", "NFD")]
    assert len({*read([*forms, "São\u00a0Tomé", "são  tomé\u200b", "\uff33ão Tomé"])}) == 1
    assert loaded(kind=np.resize(["A1", "B2", "\uff21\uff11"], N)).classes == 2


def test_large_targets_keep_their_digits_and_rounding_is_no_signal():
    price = RANDOM.randint(1000, size=N)
    near, far = (loaded("price", price=price + offset).test.y for offset in (0, 1_700_000_000))
    assert torch.equal(near - near[0], far - far[0])
    assert "left out 'rate': it is constant" in said(loaded(rate=np.resize([0.3, 0.30000004], N)))


@pytest.mark.parametrize(
    ("target", "leak"),
    [
        ("kind", np.repeat(["yes", "no"], N // 2)),
        ("kind", np.where(BASE["kind"] == "a", np.nan, RANDOM.rand(N))),
        ("kind", (BASE["kind"] == "a") + RANDOM.rand(N)),
        ("noise", np.exp(BASE["noise"])),
    ],
)
def test_a_column_that_gives_the_target_away_gets_a_warning(target, leak):
    (warning,) = loaded(target, leak=leak, other=RANDOM.rand(N)).warnings
    assert "'leak' predicts the target almost perfectly" in warning


def test_an_ordinary_signal_gets_no_warning():
    signal = (BASE["kind"] == "a") + 0.5 * RANDOM.randn(N)
    assert loaded(signal=signal).warnings == ()


@given(
    st.lists(st.floats(-1e30, 1e30), min_size=1, max_size=5), st.sampled_from(["r", ".3f", ".4E"])
)
def test_a_column_of_bare_fractions_has_pythons_values(values, form):
    cells = ["0.5", *(repr(value) if form == "r" else format(value, form) for value in values)]
    assert read(cells) == [float(cell) for cell in cells]


@pytest.mark.parametrize(("last", "value"), [("NA", np.nan), ("1,200.5", 1200.5), ("(3)", -3)])
def test_a_late_cell_in_another_spelling_is_read_among_bare_fractions(last, value):
    np.testing.assert_equal(read(["0.5"] * 400 + [last]), [0.5] * 400 + [value])
