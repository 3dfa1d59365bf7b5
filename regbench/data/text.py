"""From texts to token ids: by a vocabulary of train's words, or by a pretrained model's tokenizer."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from regbench.data.examples import Inputs
from regbench.data.limits import check_values
from regbench.errors import BadInput

PADDING, UNKNOWN, FIRST_WORD = range(3)
FEWEST_SEEN = 2  # Rarer words stand in for the unknown ones in training.
MOST_WORDS = 30_000
MOST_CHARACTERS = 100_000  # in one text
TEXTS_AT_ONCE = 4096
CUT = "Texts that are cut"
# A token on its own: punctuation, a symbol, or a character of a script that is written without spaces.
ALONE = r"([^\pL\pM\pN\s]|[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}])"
RULES = {
    "words": f"Put the text in Unicode's NFKC form and in lower case, put spaces around each match of {ALONE}, and "
    f"split it at white space. The id of `words[i]` is i + {FIRST_WORD}, and that of any other word is {UNKNOWN}.",
    "tokenizer": "Where it is given in place of `words`, it is the JSON that tokenizers.Tokenizer.from_str takes.",
    "max_tokens": "A text's later tokens are left out.",
}


@dataclass(frozen=True)
class Texts:
    values: pa.Array
    place: Callable[[int], str]  # names an example, for messages

    def __post_init__(self) -> None:
        lengths = pc.utf8_length(pc.utf8_trim_whitespace(self.values)).to_numpy()
        self.refuse(lengths == 0, "is empty. Fill it in, or remove the example")
        self.refuse(lengths > MOST_CHARACTERS, f"is longer than the limit, {MOST_CHARACTERS:,} characters. Shorten it")

    def __len__(self) -> int:
        return len(self.values)

    def refuse(self, wrong: np.ndarray, problem: str) -> None:
        if wrong.any():
            more = f" (the first of {wrong.sum():,} such)" if wrong.sum() > 1 else ""
            raise BadInput(f"{self.place(int(wrong.argmax()))}: the text{more} {problem}.")


def words_of(texts: pa.Array) -> pa.Array:
    """Returns a list of words for each text."""
    spaced = pc.replace_substring_regex(pc.utf8_lower(pc.utf8_normalize(texts, "NFKC")), ALONE, r" \1 ")
    return pc.utf8_split_whitespace(pc.utf8_trim_whitespace(spaced))


def text_inputs(texts: Texts, preparation: dict[str, Any], notes: list[str], train: np.ndarray) -> Inputs:
    """Encodes the texts with a vocabulary made of train's words alone, the commonest first."""
    seen = pc.value_counts(pc.list_slice(words_of(texts.values.take(train)), 0, preparation["max_tokens"]).flatten())
    often = seen.filter(pc.greater_equal(seen.field("counts"), FEWEST_SEEN))
    order = pc.sort_indices(often, [("counts", "descending"), ("values", "ascending")])
    words = often.field("values").take(order[:MOST_WORDS]).to_pylist()
    if not words:
        raise BadInput(f"No word of {preparation['text']!r} comes twice in train, so there is nothing to learn from.")
    preparation = preparation | {"words": words}
    ids, cut = encode(texts, preparation, PADDING)
    chosen = f"The input is the text in {preparation['text']!r} (dataset.text)."
    vocabulary = FIRST_WORD + len(words)
    return Inputs(ids, preparation, notes=(chosen, *notes, *cut), vocabulary=vocabulary, padding=PADDING, texts=texts)


def encode(texts: Texts, preparation: Mapping[str, Any], padding: int | None) -> tuple[np.ndarray, tuple[str, ...]]:
    """Returns the ids, padded to the longest text; and a note if some texts were cut."""
    most = preparation["max_tokens"]
    flat, lengths, cut = (_by_tokenizer if "tokenizer" in preparation else _by_words)(texts, preparation, most)
    longest = int(lengths.max(initial=1))
    check_values(len(texts), longest, "Use fewer texts, or lower dataset.max_tokens.")
    ids = np.full((len(texts), longest), padding, np.int32)
    ids[np.arange(longest) < lengths[:, None]] = flat
    if not cut.any():
        return ids, ()
    first = texts.place(int(cut.argmax()))
    return ids, (f"{CUT} after {most:,} tokens (dataset.max_tokens): {cut.sum():,}, such as {first}.",)


def _by_words(texts: Texts, preparation: Mapping[str, Any], most: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns all the texts' ids in one flat array, how many belong to each text, and whether each text was cut."""
    words = words_of(texts.values)
    known = pa.array(preparation["words"], texts.values.type)
    places = pc.index_in(pc.list_slice(words, 0, most).flatten(), known).fill_null(UNKNOWN - FIRST_WORD)
    lengths = pc.list_value_length(words).to_numpy()
    return places.to_numpy() + FIRST_WORD, lengths.clip(max=most), lengths > most


def _by_tokenizer(texts: Texts, preparation: Mapping[str, Any], most: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_str(preparation["tokenizer"])
    tokenizer.no_padding()
    tokenizer.enable_truncation(most)
    ids, cut = [np.empty(0, np.int32)], []
    for start in range(0, len(texts), TEXTS_AT_ONCE):
        for encoded in tokenizer.encode_batch_fast(texts.values[start : start + TEXTS_AT_ONCE].to_pylist()):
            ids.append(np.array(encoded.ids, np.int32))
            cut.append(bool(encoded.overflowing))
    return np.concatenate(ids), np.array([len(one) for one in ids[1:]], np.int64), np.array(cut, bool)
