import json

import numpy as np
import pandas as pd
import pytest
import torch

from regbench.data import limits
from regbench.data.new_inputs import from_frame, read_new
from regbench.data.tables import source
from regbench.errors import BadInput
from tests.data.sources import load
from tests.data.tables import plants

FRAME = plants()


@pytest.fixture
def saved(tmp_path):
    def save(frame, name="t", **how):
        frame.to_csv(tmp_path / f"{name}.csv", index=False, **how)
        return tmp_path / f"{name}.csv"

    return save


def inputs(data):
    names = [name for step in data.schema.preparation["columns"] for name in step["inputs"]]
    return pd.DataFrame(data.train.store.numpy(), columns=names)


def test_each_kind_of_column(saved):
    data = load("csv", path=saved(FRAME), target="kind")
    made, train = inputs(data), FRAME.iloc[data.train.rows.numpy()]
    assert np.allclose(made.height, FRAME.height.fillna(train.height.median()))
    assert (made["height (missing)"] == FRAME.height.isna()).all()
    assert np.array_equal(made.filter(like="soil"), pd.get_dummies(FRAME.soil))
    assert (made.watered == FRAME.watered).all() and (made.seeds == FRAME.seeds).all()
    assert (made.sown == (FRAME.sown - pd.Timestamp(0)).dt.days).all()
    assert made.groupby(FRAME.sown.dt.day_of_week)["sown (sin of week)"].std().max() < 1e-6
    categorical = ["height (missing)", "soil=clay", "soil=sand", "soil=tourbière", "watered"]
    assert list(made.columns[list(data.schema.categorical)]) == categorical
    assert data.schema.mean == pytest.approx(made.loc[train.index].mean().tolist(), rel=1e-4, abs=1e-6)
    assert [data.schema.classes[label] for label in data.train.targets] == train.kind.tolist()
    assert all(column in " ".join(data.notes) for column in FRAME)
    assert json.loads(json.dumps(data.schema.preparation, allow_nan=False)) == data.schema.preparation


def test_nothing_is_learned_from_a_test_file(saved):
    other = plants(40, seed=1).assign(soil="gravel", height=1e6).iloc[:, ::-1]
    data = load("csv", path=saved(FRAME), target="kind", test_path=saved(other, "test", sep=";"))
    usual = load("csv", path=saved(FRAME), target="kind", test_path=saved(plants(40, seed=2), "usual"))
    assert data.schema == usual.schema and (len(data.test), len(data.train) + len(data.dev)) == (40, 120)
    assert not inputs(data).filter(like="soil")[120:].any(axis=None)
    assert torch.equal(data.test.stored(), from_frame(data.schema, other))


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("n", np.arange(120)[::-1] + 5, None),
        ("record", np.arange(160)[np.arange(160) % 4 > 0], None),
        ("patient_no", np.arange(120) * 7, None),
        ("long", pd.date_range("2020", periods=120).strftime("%A, %B %d, %Y"), "date"),
        ("customerId", np.arange(120) * 7, None),
        ("name", [f"plant {number}" for number in range(120)], None),
        ("ticket", [f"{number * 31}" if number % 4 else f"PC {number}" for number in range(120)], None),
        ("blank", np.nan, None),
        ("year", np.arange(1900, 2020), "number"),
        ("price", np.arange(120) ** 2, "number"),
        ("humid", np.arange(120) * 7, "number"),
        ("share", [f"{number * 3}%" for number in range(120)], "number"),
        ("rank", ["1st", "2nd", "3rd"] * 40, "category"),
        ("gate", ["A1", "A2", "B1"] * 40, "category"),
        ("range", ["10-19", "20-29", "30-39"] * 40, "category"),
        ("answer", ["yes", "no", "maybe"] * 40, "category"),
        ("extras", ["none", "some", "-"] * 40, "category"),
        ("seen", [f"2020-01-01T{number % 24:02}:00:00+02:00" for number in range(120)], "date"),
    ],
)
def test_kinds(saved, name, values, kind):
    data = load("csv", path=saved(FRAME.assign(**{name: values})), target="kind")
    assert {step["name"]: step["kind"] for step in data.schema.preparation["columns"]}.get(name) == kind


@pytest.mark.parametrize("spelling", ["({}.5)", "USD {}.50", "{},23,456", "<{}.5"])
def test_numbers_in_a_form_that_is_not_read_never_become_categories(saved, spelling):
    with pytest.raises(BadInput, match=r"line 2: the column 'seeds'.*column of numbers"):
        load("csv", path=saved(FRAME.assign(seeds=[spelling.format(1 + n % 12) for n in range(120)])), target="kind")


def test_dates_far_from_today(saved):
    ends = ["9999-12-31", "1600-01-01", "1970-01-02"] * 40
    data = load("csv", path=saved(FRAME.assign(ends=ends)), target="kind")
    assert inputs(data).ends[:3].tolist() == [np.datetime64(day).astype(int) for day in ends[:3]]


def test_a_counter_is_kept_when_it_is_the_only_input(saved):
    data = load("csv", path=saved(pd.DataFrame({"x": range(30), "y": np.arange(30) * 2.5})), target="y")
    assert inputs(data).x.tolist() == list(range(30))


def test_keys_overrule_the_kinds(saved):
    path = saved(FRAME.assign(rooms=["1", "2", "3+"] * 40))
    with pytest.raises(BadInput, match=r"'3\+'.*dataset.categorical"):
        load("csv", path=path, target="kind")
    keys = {"categorical": ["rooms"], "numeric": ["plant_id"], "drop": ["sown", "height", "soil", "watered", "seeds"]}
    assert list(inputs(load("csv", path=path, target="kind", **keys))) == ["Plant ID", "rooms=1", "rooms=2", "rooms=3+"]
    assert load("csv", path=path, target="kind", max_categories=2, **keys).schema.shape == (3,)
    with pytest.raises(BadInput, match="is the target"):
        load("csv", path=path, target="kind", drop=["kind"])


@pytest.mark.parametrize(
    ("values", "classes"),
    [
        ([10, 9, 11], ("9", "10", "11")),
        ([True, False], ("False", "True")),
        (["+", "-"], ("+", "-")),
        (["None", "Mild"], ("Mild", "None")),
        ([">50K", "<=50K", ">50K", ">50K."], ("<=50K", ">50K")),
        (["1 star", "2 stars", "3 stars"], ("1 star", "2 stars", "3 stars")),
        ([1.5, 2.5, 4], ()),
        (range(0, 120, 2), ()),
        ([f"${number:,}.50" for number in range(990, 1020)], ()),
    ],
)
def test_targets(saved, values, classes):
    path = saved(FRAME.assign(kind=np.resize(values, 120)))
    data = load("csv", path=path, target="kind")
    assert data.schema.classes == classes
    assert load("csv", path=path, target="kind", task=data.schema.task).hash == data.hash  # as a run records it
    assert torch.equal(read_new(data.schema, path, targets=True).targets[data.test.rows], data.test.targets)


def test_labels_may_differ_in_case_alone(saved):
    path = saved(FRAME.assign(kind=["AA", "Aa", "aa"] * 40))
    assert load("csv", path=path, target="kind", case_sensitive=True).schema.classes == ("AA", "Aa", "aa")


@pytest.mark.parametrize("mark", ["", "NA", "-"])
def test_rows_without_a_target_are_left_out_and_the_others_keep_their_numbers(saved, mark):
    data = load("csv", path=saved(FRAME, na_rep=mark), target="height")
    assert sum(map(len, data.splits.values())) == 102 and "no target, left out: 18" in data.notes[0]
    assert len(read_new(data.schema, saved(FRAME, na_rep=mark), targets=True).targets) == 102
    for split in data.splits.values():
        assert split.targets[:, 0].tolist() == pytest.approx(FRAME.height[split.origins].tolist())


def test_twins_under_other_identifiers_and_groups_share_a_split(saved):
    frame = pd.concat([FRAME, FRAME[:40]]).assign(**{"Plant ID": range(160), "bed": np.arange(160) // 4})
    data = load("csv", path=saved(frame), target="kind", group="bed")
    assert "bed" not in inputs(data)
    for column in "bed", "seeds":
        assert (
            sum(frame[column].iloc[split.rows.numpy()].nunique() for split in data.splits.values())
            == frame[column].nunique()
        )
    with pytest.raises(BadInput, match="must not straddle"):
        load("csv", path=saved(frame), target="kind", group="bed", test_path=saved(frame[:9], "test"))


def test_a_file_is_read_once_until_it_changes(saved, monkeypatch):
    path, reads, read_table = saved(FRAME), [], source.read_table
    monkeypatch.setattr(source, "read_table", lambda *arguments: reads.append(1) or read_table(*arguments))
    first, second = (load("csv", path=path, target="kind", folds=3, fold=fold) for fold in (0, 1))
    assert len(reads) == 1 and set(first.dev.fingerprints) <= set(second.train.fingerprints)
    saved(FRAME[1:])
    assert load("csv", path=path, target="kind").source_hash != first.source_hash


@pytest.mark.parametrize("most", [500, 1000])  # passed as the file is read, and once it is encoded
def test_limits(saved, monkeypatch, most):
    monkeypatch.setattr(limits, "MOST_VALUES", most)
    with pytest.raises(BadInput, match=f"{most:,} values in all"):
        load("csv", path=saved(FRAME), target="kind")


def test_new_rows_get_the_runs_own_preparation(saved):
    data = load("csv", path=saved(FRAME, date_format="%d/%m/%Y"), target="kind")
    changed = FRAME.iloc[:, ::-1].drop(columns="kind").rename(columns=str.upper).assign(extra="x")
    new = read_new(data.schema, saved(changed, "new", sep=";", decimal=","), targets=True)
    assert torch.equal(new.inputs, data.train.store) and new.targets is None
    assert (new.named_by, new.names) == ("PLANT ID", FRAME["Plant ID"].tolist())
    for row in range(8):  # one row shows neither its decimal mark nor its order of day and month
        single = saved(FRAME[row : row + 1], "one", date_format="%d/%m/%Y")
        assert torch.equal(read_new(data.schema, single).inputs[0], data.train.store[row])
    assert torch.equal(from_frame(data.schema, changed), data.train.store)
    assert "'lava'" in read_new(data.schema, saved(FRAME.assign(soil="lava"), "new")).notes[0]


def test_other_files_keep_the_training_files_decimal_comma(saved, tmp_path):
    path, new = saved(FRAME[["height", "seeds", "kind"]], sep=";", decimal=","), tmp_path / "new.csv"
    new.write_text("height;seeds;kind\n20;1.250;tall\n")
    data = load("csv", path=path, target="kind", test_path=new)
    assert data.test.stored()[0, -1] == read_new(data.schema, new).inputs[0, -1] == 1250


def test_new_rows_without_a_header(saved):
    data = load("csv", path=saved(FRAME.iloc[:, :0:-1], header=False), target="first")
    for columns in FRAME.columns[:0:-1], FRAME.columns[-2:0:-1]:
        assert torch.equal(read_new(data.schema, saved(FRAME[columns], "new", header=False)).inputs, data.train.store)


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (FRAME.drop(columns=["soil", "sown"]), "no column 'soil', 'sown'"),
        (FRAME.rename(columns={"soil": "soyl"}), "Did you mean soyl"),
        (FRAME.assign(seeds="many"), "line 2: the column 'seeds' holds 'many'"),
        (FRAME.assign(seeds="3 g"), "in kg"),
        (FRAME.assign(kind="giant"), "one of this model's classes: short, tall"),
    ],
)
def test_bad_new_rows(saved, frame, message):
    schema = load("csv", path=saved(FRAME.assign(seeds=FRAME.seeds.map("{} kg".format))), target="kind").schema
    with pytest.raises(BadInput, match=message):
        read_new(schema, saved(frame, "new"), targets=True)


@pytest.mark.parametrize("codes", [("2.1", "2.10", "2.5"), ("003", "03", "3"), ("0.50", "1.25"), ("01", "02")])
def test_codes_are_kept_as_written(saved, codes):
    path = saved(FRAME.assign(kind=np.resize(codes, 120), bed=np.repeat(codes, 120 // len(codes))))
    data = load("csv", path=path, target="kind", categorical=["bed"])
    assert data.schema.classes == codes and list(inputs(data).filter(like="bed")) == [f"bed={code}" for code in codes]
    assert load("csv", path=path, target="kind", categorical=["bed"], task="classification").hash == data.hash
    new = read_new(data.schema, path, targets=True)
    assert (
        torch.equal(new.inputs, data.train.store) and new.targets.tolist() == np.resize(range(len(codes)), 120).tolist()
    )


def test_a_data_frame_may_hold_codes_as_numbers(saved):
    path = saved(FRAME.assign(bed=["007", "012"] * 60))
    data = load("csv", path=path, target="kind", categorical=["bed"])
    assert torch.equal(from_frame(data.schema, pd.read_csv(path)), data.train.store)


@pytest.mark.parametrize("form", ["%H:%M", "%H.%M.%S", "%I:%M:%S %p"])
def test_times_of_day(saved, form):
    times = pd.date_range("2020", periods=120, freq="12min")
    made = inputs(load("csv", path=saved(FRAME.assign(at=times.strftime(form))), target="kind"))
    assert np.allclose(made["at"], np.arange(120) / 120)
    assert np.allclose(made["at (cos of day)"], np.cos(np.arange(120) * np.pi / 60), atol=1e-6)


def test_na_among_codes_takes_a_key(saved):
    path = saved(FRAME.assign(kind=["SA", "NA", "OC", "SA", "OC", "SA"] * 20))
    with pytest.raises(BadInput, match=r"line 3.*'NA'.*missing_target=label.*missing_target=drop"):
        load("csv", path=path, target="kind")
    assert load("csv", path=path, target="kind", missing_target="drop").schema.classes == ("OC", "SA")
    data = load("csv", path=path, target="kind", missing_target="label")
    assert data.schema.classes == ("NA", "OC", "SA")
    assert read_new(data.schema, path, targets=True).targets[:3].tolist() == [2, 0, 1]
    path = saved(FRAME.assign(kind=FRAME.kind.where(FRAME.index > 9)), na_rep="NA")
    assert len(load("csv", path=path, target="kind").train.store) == 110


def test_renaming_a_class_or_swapping_headers_changes_the_names_hash(saved):
    frames = FRAME, FRAME.replace("tall", "taller"), FRAME.rename(columns={"height": "seeds", "seeds": "height"})
    loaded = [load("csv", path=saved(frame), target="kind") for frame in frames]
    assert len({data.hash for data in loaded}) == 1 and len({data.names_hash for data in loaded}) == 3
