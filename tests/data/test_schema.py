"""A model reads new rows as it read its training table, or refuses the cell that does not fit."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import ROOT

import uqbench
from uqbench import InputError
from uqbench.data.config import DataConfig
from uqbench.data.own import OwnData
from uqbench.data.preprocessor import Preprocessor

N = 40
NUMBERS = ["{:.2f}", "{:.3f}", "{:.4e}", "{:,.2f}", "{:,.0f}", "{:.1f}%", "${:,.2f}", "{:.2f} €"]
NUMBERS += ["{:.1f} mm", "({:,.2f})"]
DATES = ["%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d/%m/%y"]
DATES += ["%d %b %Y", "%B %d, %Y", "%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M %p", "%Y-%m-%dT%H:%M:%S+09:00"]
CATEGORIES = [["oak", "Oak", "elm"], ["01067", "10115"], ["true", "FALSE"], ["NA", "EU", "AS"]]
CATEGORIES += [["1", "01", "2"], ["Zürich", "None", "a, b"]]


def written_table(seed, number, date, categories, comma, gap):
    """Each kind of column in one spelling, and the values that the first three stand for."""
    random = np.random.RandomState(seed)
    sizes = random.uniform(1, 9000, N)
    amounts = [number.format(size) for size in sizes]
    exact = [float(text.strip("($%€ m)").replace(",", "")) for text in amounts]
    times = pd.Timestamp("2021-03-25") + pd.to_timedelta(random.randint(10**6, size=N), "min")
    times = times if "%M" in date else times.normalize()
    table = pd.DataFrame(
        {
            "amount": [text.translate({46: 44, 44: 46}) for text in amounts] if comma else amounts,
            "clock": times.strftime("%H:%M") if "%M" in date else "7:45",
            "day": times.strftime(date),
            "shipped": (times + pd.Timedelta(days=9)).strftime("%Y-%m-%d"),
            "sort": random.choice(categories, N),
            "y": [f"0{',' if comma else '.'}{digits}" for digits in random.randint(100, 999, N)],
        }
    )
    table.loc[3, ["amount", "day"]] = gap
    factor = -1 if "(" in number else 0.01 if "%" in number else 1
    days = (times - pd.Timestamp(0)) / pd.Timedelta(days=1) - 9 / 24 * date.endswith("+09:00")
    truth = pd.DataFrame({"amount": factor * np.array(exact), "day": days})
    truth.loc[3] = np.nan
    return table, truth


@given(
    st.integers(0, 99),
    st.sampled_from(NUMBERS),
    st.sampled_from(DATES),
    st.sampled_from(CATEGORIES),
    st.booleans(),
    st.sampled_from(["", "NA", "N/A", "NaN", "null", "?"]),
    st.sampled_from([",", ";", "\t", "|", "xlsx", "parquet"]),
)
def test_predict_sees_the_features_that_training_saw(seed, number, date, sorts, comma, gap, form):
    table, truth = written_table(seed, number, date, sorts, comma, gap)
    path = Path(f"t.{form}" if form.isalpha() else "t.csv")

    def save(rows):
        write = {"xlsx": rows.to_excel, "parquet": rows.to_parquet}.get(form)
        write(path, index=False) if write else rows.to_csv(path, index=False, sep=form)

    save(table)
    data = OwnData(DataConfig(str(path), "y", splits=1, numeric=("amount",)))
    assert data.examples.inputs[["amount", "day"]].to_numpy() == pytest.approx(
        truth.to_numpy(), rel=1e-12, nan_ok=True
    )
    encoded, (train, *_) = data.encoded(0), data.parts[0]
    saved = Preprocessor.model_validate_json(encoded.preprocessor.model_dump_json())
    assert torch.equal(saved.encode(saved.read(path).inputs)[train], encoded.task.train.x)
    save(table.iloc[train[:1]])  # a row alone shows less of how it is written
    assert torch.equal(saved.encode(saved.read(path).inputs), encoded.task.train.x[:1])


def trained_on(cells, **settings):
    """The saved model of a text file with one input."""
    encoding = settings.get("encoding")
    rows = pd.DataFrame({"x": np.resize(cells, N), "y": np.arange(N) % len(cells) + 0.5})
    rows.to_csv("train.csv", index=False, encoding=encoding)
    settings = {f"own-data.{name}": value for name, value in settings.items()}
    uqbench.fit("linear", "train.csv", target="y", settings=settings).save("model")
    return uqbench.load("model")


def answers(model, cells, settings=None, **options):
    pd.DataFrame({"x": cells, "other": "a"}).to_csv("new.csv", index=False, **options)
    return uqbench.predict(model, "new.csv", settings=settings).drop(columns="row")


ZONED, NAIVE = (
    ["2022-03-01 08:00+09:00", "2022-03-05 20:00+09:00"],
    ["2022-03-01 08:00", "2022-03-05"],
)


@pytest.mark.parametrize(
    ("training", "cell", "fault"),
    [
        (["45", "52"], "45%", "is in %, and the training values are in bare numbers"),
        (["45", "52"], "$45", r"is in \$"),
        (["45", "52"], "0:45", "is in h:mm"),
        (["45%", "52%"], "45", "has no unit"),
        (["$45", "$52"], "45 €", r"is in €, and the training values are in \$"),
        (["45 mm", "52 mm"], "4.5 cm", "is in cm"),
        (["45:10", "59:30"], "1:00:30", "hours and minutes, or minutes and seconds"),
        (ZONED, NAIVE[0], "has no time zone"),
        (NAIVE, ZONED[0], "has a time zone"),
        (["31/01/2022", "03/02/2022"], "01/31/2022", "starts with its month.*dayfirst=false"),
        (["2022-01-31", "2022-02-03"], "03/02/2022", "could start with the day or the month"),
        (["2022-01-31", "2022-02-03"], "44592", "is not a date"),
        (["1.5", "2.5"], "1,234", "could be 1234 or 1.234"),
    ],
)
def test_a_cell_that_does_not_fit_is_refused_with_its_line_and_column(training, cell, fault):
    with pytest.raises(InputError, match=f"new.csv, line 3: .* in 'x' .*{fault}"):
        answers(trained_on(training), ["", cell])


@pytest.mark.parametrize(
    ("training", "column", "fault"),
    [
        (ZONED, pd.to_datetime(NAIVE[:1]), "has no time zone"),
        (NAIVE, pd.to_datetime(ZONED[:1]), "has a time zone"),
        (["45%", "52%"], [45.0], "has no unit"),
        (["45", "52"], pd.to_timedelta(["45min"]), "is in s"),
    ],
)
def test_a_typed_value_that_does_not_fit_is_refused(training, column, fault):
    with pytest.raises(InputError, match=f"row 0: .* in 'x' {fault}"):
        trained_on(training).predict(pd.DataFrame({"x": column}))


@pytest.mark.parametrize(
    ("training", "respelled"),
    [
        (["03/02/2022", "31/01/2022"], "2022-02-03"),
        (["03/02/2022", "01/31/2022"], "2 Mar 2022"),
        (["2022-01-31", "2022-02-03"], "31/01/2022"),
        (ZONED, "2022-02-28T23:00:00Z"),
        (["$1,200.50", "$3"], "1200.5"),
        (["1.5", "2.5"], "1,5"),
        (["1.234,00", "2,50"], "1.234"),
        (["007", "010"], "7"),
        (["true", "false"], "1"),
    ],
)
def test_another_spelling_with_one_meaning_gives_the_same_answer(training, respelled):
    model = trained_on(training)
    assert answers(model, [respelled]).equals(answers(model, training[:1]))


def test_a_setting_reads_a_file_whose_dates_are_in_the_other_order():
    model = trained_on(["03/02/2022", "31/01/2022"])
    found = answers(model, ["02/03/2022"], {"own-data.dayfirst": False})
    assert found.equals(answers(model, ["03/02/2022"]))


def test_each_column_has_its_own_order_of_dates():
    rows = pd.DataFrame({"a": ["13/01/2022", "01/02/2022"], "b": ["01/13/2022", "01/02/2022"]})
    model = uqbench.fit("linear", pd.concat([rows] * 10), np.arange(20) % 2 + np.arange(20) / 99)
    typed = pd.DataFrame({"a": pd.to_datetime(["2022-02-01"]), "b": pd.to_datetime(["2022-01-02"])})
    assert torch.equal(model.predict(rows[1:]).mean, model.predict(typed).mean)


@pytest.mark.parametrize("encoding", ["cp1251", "utf-8"])
def test_a_model_remembers_the_code_page_and_still_reads_unicode(encoding):
    model = trained_on(["Омск", "Уфа"], encoding="cp1251")
    assert answers(model, ["Омск", "Уфа"], encoding=encoding)["flags"].tolist() == ["", ""]


@pytest.mark.parametrize("sheets", [["old", "new"], ["other"]])
def test_a_model_reads_its_sheet_where_a_workbook_has_it(sheets):
    model = trained_on(["1.5", "2.5"], sheet="new")
    with pd.ExcelWriter("new.xlsx") as writer:
        for place, name in enumerate(sheets, 1):
            pd.DataFrame({"x": [1.5] * place}).to_excel(writer, sheet_name=name)
    assert len(uqbench.predict(model, "new.xlsx")) == len(sheets)


def test_a_mark_given_to_predict_adds_to_those_of_training():
    model = trained_on(["1.5", "2.5", "-999"], missing="-999")
    found = answers(model, ["-999", "lost", ""], {"own-data.missing": "lost"})
    assert len(found.drop_duplicates()) == 1


@pytest.mark.parametrize("version", [2, 3, 4])
def test_a_saved_model_of_every_kind_of_column_answers_as_it_did(version):
    stem = ROOT / f"tests/formats/model-v{version}-columns"
    uqbench.load(f"{stem}.safetensors").save("again")
    for file in (f"{stem}.safetensors", "again"):
        found = uqbench.predict(uqbench.load(file), f"{stem}-inputs.csv")
        stored = pd.read_csv(f"{stem}.csv", keep_default_na=False)
        assert found["prediction"].tolist() == pytest.approx(stored["prediction"].tolist(), 1e-4)
        assert found["flags"].tolist() == stored["flags"].tolist()
