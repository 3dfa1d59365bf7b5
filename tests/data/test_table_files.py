"""Files as people save them give the clean file's result, or a message that names the cause."""

import gzip
import io
import json
import re
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
import torch

from regbench.data.new_inputs import from_frame
from regbench.data.tables import delimited
from regbench.errors import BadInput, UnknownColumn
from tests.data.sources import load
from tests.data.tables import plants

FRAME = plants()
CLEAN = FRAME.to_csv(index=False, lineterminator="\n")
HEADER, *LINES = CLEAN.splitlines()


def written(**how):
    return FRAME.to_csv(**{"index": False, "lineterminator": "\n"} | how)


def with_line(number, line):
    return "\n".join([HEADER, *LINES[: number - 2], line, *LINES[number - 2 :]]) + "\n"


def respelt(column, spelling, **how):
    return FRAME.assign(**{column: FRAME[column].map(spelling, na_action="ignore")}).to_csv(index=False, **how)


VARIANTS = {
    "tabs": written(sep="\t"),
    "pipes": written(sep="|"),
    "decimal commas": written(sep=";", decimal=","),
    "quoted decimal commas": written(decimal=","),
    "thousands commas": respelt("seeds", "{:,}".format),
    "thousands points": respelt("seeds", lambda n: f"{n:,}".replace(",", "."), sep=";", decimal=","),
    "thousands spaces": respelt("seeds", lambda n: f"{n:,}".replace(",", "\u202f")),
    "currency": respelt("seeds", "${:,.2f}".format),
    "units": respelt("height", "{} cm".format),
    "yes and no": respelt("watered", lambda yes: "Yes" if yes else "NO"),
    "day first": written(date_format="%d.%m.%Y"),
    "month first": written(date_format="%m/%d/%Y"),
    "month names": written(date_format="%d %b %Y"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": written(sep="\t", lineterminator="\r\n").encode("utf-16"),
    "UTF-16 with a title": ("Plants\n\n" + CLEAN).encode("utf-16"),
    "UTF-16 without a mark": CLEAN.encode("utf-16-le"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "old Mac line ends": written(lineterminator="\r"),
    "title": "Plants, by kind\n\n" + CLEAN,
    "title from a spreadsheet": "kind,,,,,,\r\n,,,,,,\r\n" + CLEAN,
    "separator line": "sep=;\n" + written(sep=";"),
    "empty rows": with_line(5, "\n  \n,,,,,,") + "\n,,,\n",
    "total": CLEAN + "Total,99,99,,,,\n",
    "stray spaces": CLEAN.replace(",", " , "),
    "quotes": written(quoting=1),
    "single quotes": written(quoting=1, quotechar="'"),
    "aligned": FRAME.rename(columns={"Plant ID": "id"}).to_string(index=False),
    "letter case": CLEAN.replace(HEADER, HEADER.upper()).replace("clay", "Clay", 3).replace("tall", "TALL", 2),
    "separate accents": CLEAN.replace("è", "e\u0300", 4),
    "NA": written(na_rep="NA"),
    "question marks": written(na_rep=" ?"),
    "dashes": written(na_rep="-"),
    "pandas' index": written(index=True),
    "trailing separator": CLEAN.replace("\n", ",\n"),
}


@pytest.fixture
def read(tmp_path):
    def read(content, name="t.csv", **keys):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return load("csv", path=tmp_path / name, **{"target": "kind"} | keys)

    return read


def assert_same(data, clean):
    assert (data.hash, data.schema.classes) == (clean.hash, clean.schema.classes)
    assert torch.equal(data.train.store, clean.train.store)


@pytest.mark.parametrize("variant", VARIANTS)
def test_variants_give_the_clean_result(read, variant):
    assert_same(read(VARIANTS[variant]), read(CLEAN))


def test_other_formats_give_the_clean_result(read, tmp_path):
    clean = read(CLEAN)
    assert_same(read(gzip.compress(CLEAN.encode()), "t.csv.gz"), clean)
    assert_same(read(FRAME.astype({"soil": "category"}).to_parquet(), "t.parquet"), clean)
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        pd.DataFrame({"column": FRAME.columns, "meaning": "see the survey"}).to_excel(book, sheet_name="Notes")
        FRAME.to_excel(book, sheet_name="Data", index=False, startrow=2, startcol=1)
    assert_same(load("csv", path=tmp_path / "t.xlsx", target="kind"), clean)
    with pytest.raises(BadInput, match="Did you mean Data"):
        load("csv", path=tmp_path / "t.xlsx", target="kind", sheet="Date")


def test_numbers_typed_as_text_never_change_a_workbooks_true_numbers(tmp_path):
    path = tmp_path / "t.xlsx"
    frame = pd.DataFrame({"x": [1.234] * 209 + ["1.000,5"], "y": [0, 1] * 105})
    frame.to_excel(path, index=False)
    assert load("csv", path=path, target="y").train.store[-2:, 0].tolist() == pytest.approx([1.234, 1000.5])
    frame.assign(other="2.5").to_excel(path, index=False)
    with pytest.raises(BadInput, match="row 211: the column 'x'"):
        load("csv", path=path, target="y")


@pytest.mark.parametrize("target", ["last", "column_6", 6])
def test_no_header(read, target):
    assert_same(read(written(header=False, columns=FRAME.columns[1:]), target=target), read(CLEAN))


def test_a_header_of_numbers(read):
    assert_same(read(written(header=list("012345"), columns=FRAME.columns[1:]), target=5), read(CLEAN))


def test_years_may_name_the_columns_or_fill_them(tmp_path):
    path, names = tmp_path / "t.csv", "site,2019,2020\n"
    path.write_text(names + "".join(f"{'ab'[n % 2]},{n * 0.3},{n % 7 * 0.7}\n" for n in range(30)))
    assert load("csv", path=path, target=2020).schema.preparation["target"] == "2020"
    path.write_text("".join(f"{'ab'[n % 2]},{1950 + n * 2},{1990 + n % 7}\n" for n in range(30)))
    assert len(load("csv", path=path, target="first").train.store) == 30


def test_a_decimal_comma_that_first_shows_late_settles_the_other_columns(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text("price;size;y\n" + "".join(f"{n % 9 + 1}.250;3{',5' * (n > 250)};{n % 2}\n" for n in range(300)))
    assert load("csv", path=path, target="y").train.store[-1].tolist() == [3250, 3.5]


def test_text_that_first_shows_in_a_late_block(read, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 512)
    monkeypatch.setattr(delimited, "BLOCK_BYTES_PER_COLUMN", 1)
    late = FRAME.assign(seeds=[*FRAME.seeds[:100], *(f"{seeds:,}" for seeds in FRAME.seeds[100:])])
    assert_same(read(late.to_csv(index=False)), read(CLEAN))


def test_what_is_ambiguous_takes_a_key(read):
    commas = FRAME[["seeds", "kind"]].assign(seeds=FRAME.seeds.map("{:,}".format)).to_csv(index=False)
    with pytest.raises(BadInput, match=r"dataset\.decimal"):
        read(commas)
    assert read(commas, decimal="point").train.store[:, 0].tolist() == FRAME.seeds.tolist()
    dates = FRAME[["kind"]].assign(sown=["01/02/1970", "02/01/1970"] * 60).to_csv(index=False)
    with pytest.raises(BadInput, match=r"line 2.*dataset\.dates"):
        read(dates)
    assert read(dates, dates="day_first").train.store[:2, 0].tolist() == [31, 1]
    assert read(dates, dates="month_first").train.store[:2, 0].tolist() == [1, 31]
    cyrillic = CLEAN.replace("è", "e").replace("tall", "высокий").encode("cp1251")
    assert read(cyrillic, encoding="cp1251").schema.classes == ("short", "высокий")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (with_line(9, "\n1,2,3"), "line 10: this row has 3 cells where the table has 7"),
        (with_line(9, "1,2,3,clay,True,2020-01-01,tall,more"), "line 9: this row has 8 cells"),
        ("Title\n\n" + with_line(9, "\n1,2o,3,clay,True,2020-01-01,tall"), "line 12: the column 'height' holds '2o'"),
        (with_line(9, "1,2,3k,clay,True,2020-01-01,tall"), "line 9: the column 'seeds' holds '3k'"),
        (with_line(9, "1,-inf,3,clay,True,2020-01-01,tall"), "line 9: the column 'height' holds -inf"),
        (with_line(9, "1,1e39,3,clay,True,2020-01-01,tall"), "line 9: the column 'height' holds 1e+39"),
        (with_line(9, "1,2,3,clay,True,2020-02-31,tall"), "line 9: the column 'sown' holds '2020-02-31'"),
        (with_line(9, '1,2,3,"wet\nclay",True,2020-01-01,tall\n1,2,3'), "line 11: this row has 3 cells"),
        (with_line(9, '1,2,3,clay,True,2020-01-01,"tall'), "line 9: a quote is left open"),
        (with_line(9, "1,2,3,clay,True,2020-01-01,tiny"), "'tiny' of the target 'kind'"),
        (with_line(2, ",cm,,,,,tall"), "line 2: the column 'height' holds 'cm'"),
        (CLEAN.replace("short", "tall"), "one class only"),
        (CLEAN.replace("kind", "kinds"), "Did you mean kinds?"),
        (CLEAN.replace("seeds", "kind"), "2 columns named 'kind'"),
        (written(header=False).replace("tall", "kind"), "seems to have no header"),
        (written(header=False), "seems to have no header"),
        (written(sep="~"), "dataset.delimiter"),
        (HEADER + "\n\n", "a header and no rows"),
        ("", "is empty"),
        (bytes(range(256)) * 20, "t.csv"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 60 else "",
)
def test_bad_files(read, content, message):
    with pytest.raises(BadInput, match=re.escape(message)):
        read(content)


@pytest.mark.parametrize("name", ["t.xlsx", "t.parquet", "t.csv.gz", "t.zip", "t.jsonl", "t.arff"])
def test_a_file_that_is_not_what_its_name_says(read, name):
    with pytest.raises(BadInput, match="cannot be read"):
        read(CLEAN, name)


def test_other_text_formats_give_the_clean_result(read):
    clean, days = read(CLEAN), FRAME.assign(sown=FRAME.sown.astype(str))
    assert_same(read(days.to_json(orient="records"), "t.json"), clean)
    rows = json.loads(days.to_json(orient="records"))
    nested = read("\n".join(json.dumps({"kind": row.pop("kind"), "plant": row}) for row in rows), "t.jsonl")
    assert_same(nested, clean)
    assert nested.schema.preparation["columns"][0]["name"] == "plant.height"
    with ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr("tables/t.csv", CLEAN)
    assert_same(read(packed.getvalue(), "t.zip"), clean)
    few = ["height", "seeds", "kind"]
    head = "@relation plants\n@attribute height real\n@attribute seeds integer\n@attribute kind {short,tall}\n"
    arff = read(f"{head}@data\n{written(columns=few, header=False, na_rep='?')}", "t.arff")
    assert_same(arff, read(written(columns=few)))


@pytest.mark.parametrize(("name", "content"), [("t.txt", "1 1:0.5 4:2\n0 2:1\n"), ("t.xml", "<a>\n<b/>\n</a>")])
def test_a_format_that_is_not_read_lists_those_that_are(read, name, content):
    with pytest.raises(BadInput, match="JSON Lines, JSON, ARFF, Parquet"):
        read(content, name, target="last")


def test_an_apostrophe_is_no_quote(read):
    assert read(CLEAN.replace("tall", "'tall")).schema.classes == ("'tall", "short")


def test_a_data_frame_keeps_its_meaning_in_parquet(read):
    frame = FRAME.assign(bed=pd.Categorical([3, 10, 20] * 40), seeds=FRAME.seeds.astype("Int64").where(FRAME.watered))
    frame = frame[["bed", "seeds", "sown", "kind"]].set_axis(pd.Index(np.arange(120) ** 2, name="tag"))
    for index, identifier in (frame.index, "tag"), ([0, 1, 5] * 40, None):
        data = read(frame.set_axis(index).to_parquet(), "t.parquet", target="last")
        kinds = {step["name"]: step["kind"] for step in data.schema.preparation["columns"]}
        assert kinds == {"bed": "category", "seeds": "number", "sown": "date"}
        assert data.schema.preparation["identifier"] == identifier
        assert torch.equal(from_frame(data.schema, frame), data.train.store)
    dated = read(frame.set_index("sown").to_period("D").to_parquet(), "t.parquet", time="sown")
    assert FRAME.sown[dated.train.origins].max() < FRAME.sown[dated.test.origins].min()


def test_only_a_message_that_shows_the_header_is_an_unknown_column(read):
    with pytest.raises(UnknownColumn, match="height, seeds"):
        read(CLEAN, target="zzz")
