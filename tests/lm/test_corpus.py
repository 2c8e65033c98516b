import gzip

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from loglin.errors import InputError
from loglin.lm.corpus import TextCorpus
from loglin.lm.vocabulary import Vocabulary, read_word_list


def spelled(corpus):
    return " ".join(corpus.vocabulary.words[word] for word in corpus.read())


def corpus_of(directory, data, *arguments):
    (directory / "text").write_bytes(data)
    return TextCorpus([directory / "text"], *arguments)


@pytest.mark.parametrize(
    "data",
    [
        b"a b\nc\n",
        b"a b\nc",
        b"\xef\xbb\xbfa\tb\r\n\r\n c \r\n",
        b"<s> a b </s>\n<s> </s>\n<s> c\n",
        gzip.compress(b"a b\nc\n", mtime=0),
    ],
)
def test_text_as_users_save_it(tmp_path, data):
    assert spelled(corpus_of(tmp_path, data)) == "a b </s> c </s>"


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "no words"),
        (b" \n<s> </s>\n", "no words"),
        (b"a\n\nb </s> <s> c\n", "line 3: <s> or </s> stands between words"),
        ("a b".encode("utf-16"), "UTF-16"),
        (gzip.compress(b"a b\n" * 99, mtime=0)[:-9], "cut short"),
    ],
)
def test_bad_text(tmp_path, data, message):
    with pytest.raises(InputError, match=message):
        corpus_of(tmp_path, data)


@given(
    st.lists(st.lists(st.text("ab\u00a0é<", min_size=1, max_size=20), min_size=1), min_size=1),
    st.integers(1, 9),
)
def test_blocks_are_whole_sentences_and_counts_are_right(tmp_path_factory, sentences, size):
    corpus = corpus_of(tmp_path_factory.mktemp("text"), "\n".join(map(" ".join, sentences)).encode())
    assert spelled(corpus) == " ".join(" ".join([*words, "</s>"]) for words in sentences)
    blocks = list(corpus.blocks(size))
    assert all(block[-1] == 0 for block in blocks)
    np.testing.assert_array_equal(np.concatenate(blocks), corpus.read())
    counts = np.bincount(corpus.read(), minlength=len(corpus.vocabulary))
    np.testing.assert_array_equal(corpus.vocabulary.counts, counts)


def test_many_words(tmp_path):
    words = [str(number) for number in range(5000)]
    corpus = corpus_of(tmp_path, " ".join(words + words).encode())
    assert corpus.vocabulary.words == ["</s>", *words, "<unk>"]


def test_a_word_list_and_renumbering(tmp_path):
    corpus = corpus_of(tmp_path, b"b x b <OOV> a b\n", ["a", "b", "c"], "<OOV>")
    assert spelled(corpus) == "b <OOV> b <OOV> a b </s>"
    assert corpus.vocabulary.by_frequency().words == ["</s>", "b", "<OOV>", "a", "c"]
    corpus.use(Vocabulary(["</s>", "<unk>", "x"]))
    assert corpus.vocabulary.counts.tolist() == [1, 5, 1]
    with pytest.raises(InputError, match="upper case"):
        corpus_of(tmp_path, b"a b\n", ["A", "B"])


def test_word_lists(tmp_path):
    path = tmp_path / "words.txt"
    path.write_text("<eps> 0\na 1\n#b 2\n#0 3\n<s> 4\n</s> 5\na\n")
    assert read_word_list(path) == ["a", "#b"]
    path.write_text("a\nb B IY\n")
    with pytest.raises(InputError, match="line 2"):
        read_word_list(path)
