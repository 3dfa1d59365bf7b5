"""Under the defaults, nothing in train gives away a dev or test row."""

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.linear_model import LinearRegression
from sklearn.metrics import r2_score

from regbench.data.examples import Targets
from regbench.data.leaks.times import find_time
from regbench.data.leaks.unnamed import find_unnamed_group
from regbench.data.new_inputs import from_frame
from regbench.data.outliers import usual_range
from regbench.data.tables.cells import Reading
from regbench.data.tables.files import from_frame as from_pandas
from regbench.data.targets import make_targets
from regbench.errors import BadInput
from tests.data.sources import load
from tests.data.tables import plants

ROWS = 480
DAYS = pd.date_range("2019-03-01", periods=ROWS)


@pytest.fixture
def read(tmp_path):
    def read(frame, test=None, **keys):
        frame.to_csv(tmp_path / "t.csv", index=False)
        if test is not None:
            test.to_csv(tmp_path / "test.csv", index=False)
            keys["test_path"] = tmp_path / "test.csv"
        return load("csv", path=tmp_path / "t.csv", **{"target": "y"} | keys)

    return read


def noise(seed=0, rows=ROWS):
    return np.random.default_rng(seed).normal(size=rows).round(4)


def table(**columns):
    return pd.DataFrame({"a": noise(1), "b": noise(2), "y": noise(3) > 0} | columns)


def rows_of(data):
    return [split.origins.tolist() for split in data.splits.values()]


def input_columns(data):
    return {step["name"]: step["kind"] for step in data.schema.preparation["columns"]}


def straddles(data, values):
    return sum(len(set(np.asarray(values)[rows])) for rows in rows_of(data)) > len(set(values))


@pytest.mark.parametrize(
    ("name", "form"),
    [("patient_id", "{}"), ("UserID", "{}"), ("subject", "{}"), ("who", "P-{}"), ("id", "1234567890123456{:03}")],
)
def test_a_repeated_identifier_is_the_group(read, name, form):
    frame = table(**{name: [form.format(row // 8) for row in range(ROWS)]}, visit_id=np.arange(ROWS) // 2, day=DAYS)
    data = read(frame)
    assert data.resolved == {"group": name, "time": "none"} and name not in input_columns(data)
    assert not straddles(data, frame[name]) and len(set(data.test.groups)) == len(data.test) // 8
    assert read(frame, **data.resolved).hash == data.hash
    assert straddles(read(frame, group="none"), frame[name])


def test_of_crossed_identifiers_the_group_is_the_one_that_gives_the_target_away(read):
    user = np.arange(ROWS) // 6
    assert read(table(item_id=np.arange(ROWS) % 35, user_id=user, y=noise()[user])).resolved["group"] == "user_id"


def test_ordinary_columns_are_not_groups(read):
    count = np.arange(ROWS) % 40
    data = read(table(shop_id=count % 8, uv_index=count, town=[f"{'xyz'[n % 3]}{'a' * n}" for n in count]))
    assert data.resolved["group"] == "none" and data.train.groups is None
    assert [input_columns(data)[name] for name in ("shop_id", "uv_index", "town")] == ["category", "number", "category"]


@pytest.mark.parametrize("spelling", ["%Y-%m-%d", "%Y%m%d", "serial", "unix"])
def test_a_random_walk_is_split_by_time(read, spelling):
    numbers = {"serial": (DAYS - pd.Timestamp("1899-12-30")).days, "unix": (DAYS - pd.Timestamp(0)).days * 86400}
    frame = table(date=numbers.get(spelling, DAYS.strftime(spelling)), y=noise().cumsum())
    data = read(frame)
    assert data.resolved["time"] == "date" and read(frame, **data.resolved).hash == data.hash
    assert [sorted(rows) for rows in rows_of(data)] == [[*range(336)], [*range(336, 408)], [*range(408, 480)]]
    assert data.train.store[0, 2] == (DAYS[0] - pd.Timestamp(0)).days


def test_a_steep_walk_and_one_with_few_dates_are_split_by_time(read):
    assert read(table(date=DAYS, y=(noise() + 3).cumsum())).resolved["time"] == "date"
    assert read(table(date=DAYS[:20].repeat(24), y=noise().cumsum())).resolved["time"] == "date"


def test_folds_go_forward_in_time(read):
    frame = table(week=np.arange(ROWS)[::-1] // 4)
    folds = [read(frame, time="week", folds=3, fold=fold) for fold in range(3)]
    for data in folds:
        train, dev, test = (frame.week[rows] for rows in rows_of(data))
        assert train.min() == 0 and train.max() + 1 == dev.min() and dev.max() < test.min()
    assert [len(data.train) for data in folds] == pytest.approx([102, 204, 306], abs=4)
    assert len({(data.source_hash, data.nominal_size) for data in folds}) == 1


@pytest.mark.parametrize(("seed", "rows"), list(enumerate([120, 200, 330, 500, 800, 1300, 3000])))
def test_dates_count_only_where_neighbours_are_alike_beyond_a_trend(seed, rows):
    days, keys = np.random.default_rng(seed).integers(0, 20_000, rows).astype(float), np.arange(rows)

    def found(values):
        return find_time({"d": days}, Targets(values.astype(np.float32)[:, None]), keys)

    jitter = noise(seed, rows)
    assert not any(map(found, [jitter, days, np.square(days / 5000) + jitter / 10]))
    assert rows < 200 or not found((days > 7000) * 5 + jitter)
    assert found(jitter.cumsum()[days.argsort().argsort()])


def test_dates_that_are_left_alone_are_told_of(read):
    data = read(table(born=DAYS, y=np.arange(ROWS) / 50 + noise()))
    assert data.resolved["time"] == "none" and "dataset.time" in " ".join(data.notes)


@pytest.mark.parametrize(
    "keys",
    [{"drop": ["height"]}, {"drop": ["soil", "sown"]}, {"keep": ["Plant ID"]}, {"categorical": ["seeds", "watered"]}],
)
def test_the_choice_of_inputs_leaves_the_split_alone(read, keys):
    frame, common = (
        plants(200).assign(seeds=np.arange(200) % 9),
        {"target": "kind", "train_size": 90, "label_noise": 0.2},
    )
    usual, chosen = read(frame, **common), read(frame, **common, **keys)
    assert rows_of(chosen) == rows_of(usual) and torch.equal(chosen.train.targets, usual.train.targets)
    assert chosen.schema.shape != usual.schema.shape


@pytest.mark.parametrize(
    ("y", "copy"),
    [
        (noise() > 0, np.where(noise() > 0, "gone", "stayed")),
        (noise() > 0, np.where(noise() > 0, "x", "")),
        (np.arange(ROWS) % 3, np.array([7, 2, 5])[np.arange(ROWS) % 3]),
        (noise(), (noise() * -1.8 + 32).round(4)),
        ([f"c{row % 40}" for row in range(ROWS)], [f"K{row % 40}" for row in range(ROWS)]),
        (noise(), np.exp(noise())),
    ],
)
def test_the_target_in_another_form_is_refused(read, y, copy):
    frame = table(y=y, copy=copy)
    with pytest.raises(BadInput, match=r"'copy' is the target.*dataset.drop.*dataset.keep"):
        read(frame)
    assert "copy" in input_columns(read(frame, keep=["copy"])) and read(frame, drop=["copy"]).schema.shape == (2,)


def test_a_column_that_merely_predicts_well_is_kept(read):
    assert "a" in input_columns(read(table(y=noise(1) > 0)))
    assert "a" in input_columns(read(table(y=noise(1) + noise(5) / 100)))


def test_wild_cells_spoil_neither_training_nor_predictions(read):
    frame = table(y=2 * noise(1) - noise(2))
    frame.loc[[5, 99, 300], "a"] = [9999, -9999, 9999]
    data = read(frame)
    line = LinearRegression().fit(data.train.stored(), data.train.targets)
    assert r2_score(data.test.targets, line.predict(data.test.stored())) > 0.9
    wild = from_frame(data.schema, pd.DataFrame({"a": [1e9, 20], "b": 0}))
    assert wild[0, 0] == pytest.approx(0, abs=0.2) and 3 < wild[1, 0] < 12
    assert read(frame, outliers="keep").train.store.max() == 9999
    with pytest.raises(BadInput, match=r"line 7: the column 'a' holds 9999.*outliers=keep"):
        read(frame, target="a")


@pytest.mark.parametrize("values", [np.exp(2 * noise()), noise().clip(1.5) - 1.5, 10.0 ** (np.arange(ROWS) % 6)])
def test_a_long_tail_is_not_wild(values):
    assert usual_range(np.sort(values)) == (np.median(values), values.max() - np.median(values))


def test_train_rows_that_a_test_file_repeats_are_left_out(read):
    frame = table()
    data = read(frame[:400], test=frame[370:])
    train, dev, test = rows_of(data)
    assert sorted(train + dev) == list(range(370)) and len(test) == 110
    assert sum(map(len, rows_of(read(frame[:400], test=frame[370:], overlap="keep")))) == 510
    with pytest.raises(BadInput, match="overlap=keep"):
        read(frame, test=frame)


@pytest.mark.parametrize("seed", range(10))
def test_repeated_inputs_with_mixed_labels_are_stratified(tmp_path, seed):
    random, path = np.random.default_rng(seed), tmp_path / "a.npz"
    x = (random.random(3000) ** 2 * 200).astype(int)
    y = random.random(3000) < random.beta(0.4, 2.5, 200)[x]
    np.savez(path, x=x, y=y)
    data = load("npz", path=path)
    assert not straddles(data, x)
    assert [split.targets.float().mean() for split in data.splits.values()] == pytest.approx([y.mean()] * 3, abs=0.01)


def test_an_identifier_is_known_by_its_values_and_amounts_and_categories_are_not():
    rng = np.random.default_rng(0)
    owner = rng.permutation(np.arange(ROWS) % 80)
    of_owner = {"account": owner * 7 + 1000, "income": rng.normal(size=80)[owner], "y": (rng.random(80) < 0.5)[owner]}
    age, section = rng.integers(18, 80, ROWS), rng.integers(40, size=ROWS)
    for columns, group in [
        (of_owner, "account"),
        ({"years": age, "size": age, "y": age + noise() > 50}, None),
        ({"section": section, "y": 2 * rng.normal(size=40)[section] + noise()}, None),
    ]:
        frame = table(**columns)
        inputs = from_pandas(frame.drop(columns="y"), Reading())
        targets = make_targets(frame["y"].to_numpy(), "auto", "y")
        assert find_unnamed_group(inputs, list(inputs.columns), targets) == group


@pytest.mark.parametrize(
    "columns",
    [
        {"time": (DAYS - pd.Timestamp(0)).total_seconds().astype(int)},
        {"Year": DAYS.year, "Month": DAYS.month, "Day": DAYS.day},
    ],
)
def test_dates_that_are_written_as_numbers_split_by_time(read, columns):
    frame = table(**columns, y=noise(3).cumsum())
    data = read(frame)
    assert rows_of(data)[2] == list(range(ROWS - 72, ROWS))
    assert rows_of(read(frame, **data.resolved)) == rows_of(data)


def test_the_target_in_another_unit_is_refused_under_any_name(read):
    pay = (50_000 + 9000 * noise()).round()
    with pytest.raises(BadInput, match="pay_per_month"):
        read(table(pay_per_month=(pay / 12).round(2), y=pay))
