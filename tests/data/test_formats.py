"""A table gives the same rows in whatever form it is saved, or a refusal with the cause."""

import gzip
import os
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow.parquet
import pytest
from support import houses, load, said, start

from uqbench import InputError
from uqbench.base.task import task_digest
from uqbench.data.sources import read_table

TABLE = houses().replace({"Bern": "Genève", "Chur": "Zürich"}).round(3).dropna(subset="town")


def _arff(name):
    head = "% a note, here\n@relation h\n@attribute area real\n@attribute town {Genf,Sion,Zug}\n"
    rows = TABLE.replace({"Genève": "Genf", "Zürich": "Zug"})
    body = rows.to_csv(index=False, header=False, na_rep="?")
    Path(name).write_text(f"{head}@attribute age real\n@attribute price real\n@data\n{body}")


WRITERS = {
    "t.xlsx": lambda name: TABLE.to_excel(name, startrow=2),
    "t.parquet": lambda name: TABLE.astype({"town": "category"}).to_parquet(name),
    "t.csv.gz": TABLE.to_csv,
    "t.tsv.xz": lambda name: TABLE.to_csv(name, sep="\t"),
    "t.zip": TABLE.to_csv,
    "t.arff": _arff,
    "windows.csv": lambda name: TABLE.to_csv(name, encoding="cp1252"),
    "aligned.txt": lambda name: Path(name).write_text(TABLE.to_string(index=False), "utf-8"),
    "r.txt": lambda name: TABLE.to_csv(name, sep=" ", index_label=False, na_rep="NA"),
    "r-german.txt": lambda name: TABLE.to_csv(name, sep=" ", decimal=",", na_rep="NA", index=False),
    "old-mac.csv": lambda name: TABLE.to_csv(name, lineterminator="\r"),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_rows_of_the_clean_file(name):
    TABLE.to_csv("clean.csv", index=False)
    WRITERS[name](name)
    assert task_digest(load(name, target="price")) == task_digest(load("clean.csv", target="price"))


def test_code_pages():
    TABLE.to_csv("western.csv", encoding="cp1252")
    task = load("western.csv", target="town")
    assert (list(task.class_rows), "own-data.encoding" in said(task)) == (
        ["Genève", "Sion", "Zürich"],
        True,
    )
    TABLE.replace({"Genève": "Омск", "Zürich": "Уфа"}).to_csv("russian.csv", encoding="cp1251")
    assert "Омск" in load("russian.csv", target="town", encoding="cp1251").class_rows


@pytest.mark.parametrize(
    ("name", "cause"),
    [("t.dta", "Stata"), ("t.pkl.gz", "pickle"), ("t.xlsx", ".xlsx"), ("t.csv.gz", ".gz")],
)
def test_a_file_that_cannot_be_read_is_refused_with_its_format(name, cause):
    Path(name).write_bytes(bytes(range(256)))
    with pytest.raises(InputError, match=cause):
        read_table(Path(name), "price")


def test_sheets():
    with pd.ExcelWriter("t.xlsx") as writer:
        TABLE[:30].to_excel(writer, sheet_name="old")
        TABLE.to_excel(writer, sheet_name="new")
    with pytest.raises(InputError, match=r"'old' and 'new'.*sheet=old"):
        load("t.xlsx", target="price")
    assert "regression (inferred; task= overrides it) on 149" in said(
        load("t.xlsx", target="price", sheet="new")
    )
    with pd.ExcelWriter("t.xlsx") as writer:
        pd.DataFrame({"about": ["Sales of 2024"]}).to_excel(writer, sheet_name="notes")
        TABLE.to_excel(writer, sheet_name="new")
    assert "the sheet 'new' is read, of 2" in said(load("t.xlsx", target="price"))


@pytest.mark.parametrize("name", ["t.parquet", "t.xlsx"])
def test_a_typed_file_keeps_its_types(name):
    codes = {"zip": ["10115", "80331", "20095"], "region": ["NA", "Europe", "null"]}
    table = TABLE.assign(**{key: np.resize(values, len(TABLE)) for key, values in codes.items()})
    table = table.assign(day=pd.Timestamp("2020-02-01") + pd.to_timedelta(table.index % 9, "D"))
    (table.to_parquet if name.endswith("parquet") else table.to_excel)(name, index=False)
    notes = said(load(name, target="price"))
    assert "'zip' is categorical, with 3" in notes
    assert "'region' is categorical, with 3" in notes
    assert "'day' is read as time, and spans 8 days" in notes
    assert list(load(name, target="region").class_rows) == ["Europe", "NA", "null"]


def test_numbers_that_a_frame_holds_as_text_for_a_reason_are_numbers():
    TABLE.to_csv("clean.csv", index=False)
    clean = task_digest(load("clean.csv", target="price"))
    TABLE.assign(age=TABLE["age"].map("{:g}".format).replace("nan", "?")).to_parquet(
        "marks.parquet"
    )
    TABLE.assign(area=TABLE["area"].map("${}".format)).to_parquet("money.parquet")
    TABLE.to_excel("marks.xlsx", na_rep="n/a")
    for name in ("marks.parquet", "money.parquet", "marks.xlsx"):
        assert task_digest(load(name, target="price")) == clean, name


@pytest.mark.parametrize("name", WRITERS)
def test_the_limit_on_cells_holds_for_every_format(name, monkeypatch):
    WRITERS[name](name)
    monkeypatch.setattr("uqbench.data.limits.MAX_CELLS", 400)
    monkeypatch.setattr("pandas.read_csv", None)  # which would spend the memory
    with pytest.raises(InputError, match="limit of 400 cells"):
        read_table(Path(name), "price")


def test_small_files_that_unpack_to_too_much_are_refused(monkeypatch):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = "price"
    book.save("sparse.xlsx")
    with pytest.raises(InputError, match="limit of 50,000,000 cells"):
        read_table(Path("sparse.xlsx"), "price")
    monkeypatch.setattr("uqbench.data.limits.MAX_BYTES", 10**6)
    Path("t.csv.gz").write_bytes(gzip.compress(b"price\n" * 10**6))
    with zipfile.ZipFile("t.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("sheet.xml", b" " * 2 * 10**6)
    for name in ("t.csv.gz", "t.xlsx"):
        with pytest.raises(InputError, match="limit of 1 MB"):
            read_table(Path(name), "price")


@pytest.mark.parametrize("target", ["Sion", "price", "0"])
def test_a_missing_header_is_named_with_the_way_out(target):
    TABLE.assign(rooms=np.arange(len(TABLE)) % 3).to_csv("bare.csv", index=False, header=False)
    with pytest.raises(InputError, match=r"no header.*header=false.*from 1 to 5"):
        load("bare.csv", target=target)
    assert len(load("bare.csv", target="4", header=False, splits=1).test) == 30


def test_headers_that_look_like_numbers_and_values_that_look_like_headers():
    TABLE.set_axis(["400.5", "town", "401.5", "2020"], axis=1).to_csv("t.csv", index=False)
    assert load("t.csv", target="town").classes == 3
    Path("sets.csv").write_text("row,set\n1,a|b\n2,a|c\n3,b|c\n")
    assert list(read_table(Path("sets.csv"), None).frame) == ["row", "set"]
    Path("ids.csv").write_text("0,1,2,id\n.1,.2,.7,a\n.3,.3,.4,b\n")
    assert read_table(Path("ids.csv"), None).has_header
    np.savetxt("numpy.txt", np.eye(3), header="a b c")
    assert list(read_table(Path("numpy.txt"), "a").frame) == ["a", "b", "c"]


@pytest.mark.parametrize("nested", [False, True])
def test_a_small_file_that_repeats_a_long_text_is_refused(nested):
    texts = pyarrow.DictionaryArray.from_arrays([0] * 20_000, ["x" * 10**6])
    column = pyarrow.ListArray.from_arrays(range(20_001), texts) if nested else texts
    table = pyarrow.table({"text": column, "y": range(20_000)})
    pyarrow.parquet.write_table(table, "small.parquet", store_schema=False)
    with pytest.raises(InputError, match="limit of 500 MB"):
        load("small.parquet", target="y")


def test_the_process_that_refuses_a_large_parquet_file_exits_cleanly():
    texts = pyarrow.DictionaryArray.from_arrays([0] * 20_000, ["x" * 10**6])
    pyarrow.parquet.write_table(pyarrow.table({"text": texts, "y": range(20_000)}), "big.parquet")
    process = start(["score", "big.parquet"], env=os.environ | {"OMP_NUM_THREADS": "8"})
    assert ("limit of 500 MB" in process.communicate()[1], process.returncode) == (True, 2)


def test_strings_with_leading_zeros_stay_categories_among_marks_of_gaps():
    TABLE.assign(code=np.resize(["1", "01", "n/a"], len(TABLE))).to_parquet("t.parquet")
    assert "'code' is categorical, with 2 values" in said(load("t.parquet", target="price"))


@pytest.mark.parametrize(
    ("number_format", "values", "shown"),
    [
        ("00000", [1067, 80331], ["01067", "80331"]),
        ("0.0%", [0.455, 0.07], ["45.5%", "7%"]),
        ("#,##0.00 [$€-407]", [1200.5, -3], ["€1200.5", "€-3"]),
        ("[$-409]0.00", [1.5, 2], ["1.5", "2"]),
    ],
)
def test_a_workbook_is_read_as_its_cells_are_formatted(number_format, values, shown):
    book = openpyxl.Workbook()
    for row in (["x", "y"], *zip(values, "ab", strict=True)):
        book.active.append(row)
    for cell in book.active["A"][1:]:
        cell.number_format = number_format
    book.save("t.xlsx")
    assert read_table(Path("t.xlsx"), "x").strings("x").tolist() == shown


@pytest.mark.parametrize(
    ("row", "fault"),
    [
        ("1,Sion,2", "line 4: it has 3 cells"),
        ("1,Sion,2,3,4", "line 4: it has 5 cells"),
        ("area,town,age,price", "line 4: remove this copy of the header"),
        ('1,"Sion,2,3', "broken quote or cell after line 3"),
    ],
)
@pytest.mark.parametrize("place", [0, 100])
def test_an_irregular_row_is_refused_with_its_line(row, fault, place):
    lines = TABLE.to_csv(index=False).splitlines()
    lines.insert(place + 3, row)
    Path("t.csv").write_text("\n".join(lines), "utf-8")
    fault = fault.replace("line 4", f"line {place + 4}").replace("line 3", f"line {place + 3}")
    with pytest.raises(InputError, match=fault):
        load("t.csv", target="price")


def test_lines_are_counted_through_blank_rows_and_quoted_line_breaks():
    Path("t.csv").write_text('Title\n\na,"b\nc"\n1,"x\ny"\n\n,,,,\n2,z\n')
    assert read_table(Path("t.csv"), "a").frame["a"].to_dict() == {5: "1", 9: "2"}


@pytest.mark.parametrize("label", ["Total", ""])
def test_a_row_of_totals_is_refused(label):
    rows = TABLE[["town", "area", "price"]]
    text = rows.to_csv(index=False) + f"{label},{rows['area'].sum()},{rows['price'].sum()}\n"
    Path("t.csv").write_text(text, "utf-8")
    with pytest.raises(InputError, match="line 151: remove this row of totals"):
        load("t.csv", target="price")


def test_fractions_stored_as_text_are_in_doubt_as_inputs_and_numbers_as_targets():
    TABLE.dropna().astype({"age": str}).to_excel("t.xlsx")
    with pytest.raises(InputError, match=r"numeric=age.*categorical=age"):
        load("t.xlsx", target="price")
    assert load("t.xlsx", target="age").classes is None
