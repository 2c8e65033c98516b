import numpy as np
import pytest

from loglin.errors import InputError
from loglin.kaldi.symbols import SymbolTable, read_symbols
from loglin.lattice.archive import read_lattices
from loglin.lattice.paths import best_path
from loglin.lattice.word_ids import check_word_ids
from loglin.scoring.wer import read_transcripts


def best_of(directory, scale=0.08):
    return {key: best_path(each, scale).words.tolist() for key, each in read_lattices(directory)}


def table(words):
    return SymbolTable(words, {word: index for index, word in enumerate(words)}, "words.txt")


def assert_only_the_right_list_passes(best, references, words):
    for count in (1, 3, 10, len(best)):
        check_word_ids(dict(list(best.items())[:count]), references, table(words))
    for place in (3, len(words) // 2):
        for wrong in ([*words[:place], "NEW", *words[place:]], [*words[:place], *words[place + 1 :]]):
            with pytest.raises(InputError, match=r"words\.txt: is not the lattices' word list.* off by -?1;"):
                check_word_ids(best, references, table(wrong))


def test_a_list_that_is_off_by_one_word_is_refused(demo):
    best, references = best_of(demo / "exp/tri2b/decode_dev"), read_transcripts(demo / "data/dev/text")
    assert_only_the_right_list_passes(best, references, read_symbols(demo / "data/lang/words.txt").words)


@pytest.mark.parametrize(
    ("corpus", "data", "decode"),
    [
        ("libri", "dev", "exp/tri2b/decode_dev"),
        *(("an4", "test", f"exp/{system}/decode_test") for system in ("tri1", "tri2b", "tri3b")),
        *(("an4", "test", f"../an4_chain/decode_{name}") for name in ("test", "raw", "tg")),
    ],
)
def test_real_systems(shared, corpus, data, decode):
    root = shared / "corpora" / corpus
    words = read_symbols(root / "data/lang/words.txt").words
    assert_only_the_right_list_passes(
        best_of(root / decode), read_transcripts(root / "data" / data / "text"), words
    )


@pytest.mark.parametrize("size", [12, 30, 100, 3000])
@pytest.mark.parametrize("length", [3, 20, 100])
def test_a_useless_recogniser_is_not_blamed_on_the_list(size, length):
    random, symbols = np.random.default_rng(0), table([f"w{index}" for index in range(size)])
    for count in (1, 2, 5, 20, 100):
        best = {str(key): random.integers(1, size, length).tolist() for key in range(count)}
        references = {key: [f"w{index}" for index in random.integers(1, size, length)] for key in best}
        check_word_ids(best, references, symbols)
