import re
from collections import Counter

import pandas as pd
import pyarrow as pa
import pytest

from regbench.data.new_inputs import from_frame, from_strings, read_new
from regbench.data.text import words_of
from regbench.errors import BadInput
from tests.data.sources import load
from tests.training.tiny import write_texts


@pytest.fixture
def reviews(tmp_path):
    write_texts(tmp_path / "reviews.csv")
    return pd.read_csv(tmp_path / "reviews.csv")


@pytest.fixture
def loaded(tmp_path):
    def write_and_load(frame, **keys):
        frame.to_csv(tmp_path / "table.csv", index=False)
        return load("csv", path=tmp_path / "table.csv", target="mood", **keys)

    return write_and_load


def test_words_are_split_in_any_script():
    texts = ["  Don't  STOP, Élan!", "ｆｕｌｌ 猫が好き", "हिन्दी भाषा"]
    assert words_of(pa.array(texts)).to_pylist() == [
        ["don", "'", "t", "stop", ",", "élan", "!"],
        ["full", "猫", "が", "好", "き"],
        ["हिन्दी", "भाषा"],
    ]


def test_lone_free_text_is_the_input_with_trains_vocabulary(reviews, loaded):
    reviews["review"] += [f" pair{row // 2}" for row in range(len(reviews))]
    data = loaded(reviews.assign(id=range(len(reviews))))
    assert (data.schema.kind, data.resolved["text"]) == ("tokens", "review")
    tokens = [re.findall(r"\w+|\S", text.lower()) for text in reviews.review]
    counts = Counter(word for row in data.train.rows.tolist() for word in tokens[row])
    words = data.schema.preparation["words"]
    assert set(words) == {word for word, count in counts.items() if count > 1}
    for row, ids in zip(data.test.rows.tolist(), data.test.stored().tolist(), strict=True):
        expected = [words.index(word) + 2 if word in words else 1 for word in tokens[row]]
        assert ids == expected + [0] * (len(ids) - len(expected))


def test_text_beside_other_inputs_is_left_out_unless_it_is_named(reviews, loaded):
    reviews["stars"] = [row * 7 % 11 for row in range(len(reviews))]
    data = loaded(reviews)
    assert data.schema.kind == "rows"
    assert any("dataset.text" in note and "review" in note for note in data.notes)
    data = loaded(reviews, text="review")
    assert data.schema.kind == "tokens"
    assert "Left out, as the input is a text: stars." in data.notes


def test_equal_texts_share_a_split(reviews, loaded):
    copies = pd.concat([reviews, reviews[:40]]).assign(stars=[row % 7 for row in range(100)])
    data = loaded(copies, text="review")
    seen = set(map(tuple, data.train.stored().tolist()))
    assert seen.isdisjoint(map(tuple, data.test.stored().tolist()))


@pytest.mark.parametrize(("text", "problem"), [(" ", "is empty"), ("ha " * 40_000, "is longer")], ids=["empty", "long"])
def test_a_bad_text_is_named(reviews, loaded, text, problem):
    schema = loaded(reviews).schema
    with pytest.raises(BadInput, match=f"Example 1: the text {problem}"):
        from_strings(schema, ["so good", text])
    reviews.loc[4, "review"] = text
    with pytest.raises(BadInput, match=f"table.csv, line 6: the text {problem}"):
        loaded(reviews)


def test_a_long_text_is_cut_and_named(reviews, loaded):
    reviews.loc[4, "review"] = "so " * 300
    data = loaded(reviews)
    assert data.schema.shape == (256,)
    assert any("dataset.max_tokens" in note and "line 6" in note for note in data.notes)


def test_new_texts_get_the_same_ids_by_every_route(reviews, loaded, tmp_path):
    reviews.loc[0, "review"], reviews.loc[1, "review"] = "NA", 'So "good"; so, so'
    data = loaded(reviews)
    reviews[["review"]].to_csv(tmp_path / "new.csv", index=False)
    expected = data.train.store.tolist()
    assert read_new(data.schema, tmp_path / "new.csv").inputs.tolist() == expected
    assert from_frame(data.schema, reviews).tolist() == expected
    assert from_strings(data.schema, list(reviews.review)).tolist() == expected
