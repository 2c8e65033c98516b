import gzip
import random
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loglin.errors import InputError
from loglin.io import text
from loglin.lm.load import load_model
from tests.lm.helpers import format_arpa, parse_arpa, random_text, sentence_score, trained

SENTENCES = random_text(0, sentences=40, words=15)
PROBES = SENTENCES + random_text(1, sentences=40, words=18)


@pytest.fixture(scope="module")
def tidy(tmp_path_factory):
    path = tmp_path_factory.mktemp("arpa") / "lm.arpa"
    trained(path, SENTENCES)
    return path.read_text()


def opened(tmp_path, data):
    (tmp_path / "lm").write_bytes(data if isinstance(data, bytes) else data.encode())
    return load_model(tmp_path / "lm")


def assert_scores_like(model, reference):
    expected = [sentence_score(reference, words) for words in PROBES]
    assert [model.score(words) for words in PROBES] == pytest.approx(expected, abs=1e-4)


DIALECTS = {
    "tidy": lambda arpa: arpa,
    "gzip": lambda arpa: gzip.compress(arpa.encode()),
    "Windows": lambda arpa: "\ufeff" + arpa.replace("\n", "\r\n"),
    "spaces": lambda arpa: arpa.replace("\t", "  ").replace("\n", " \n"),
    "no blank lines": lambda arpa: arpa.replace("\n\n", "\n").strip(),
    "more blank lines": lambda arpa: arpa.replace("\n", "\n\n"),
    "SRILM": lambda arpa: "\n" + arpa.replace("\t0\n", "\n").replace("0\t<s>\t", "-99\t<s>\t"),
    "IRSTLM": lambda arpa: "\n" + re.sub(r"ngram (\d)=", r"ngram  \1=     ", arpa),
    "CMU": lambda arpa: (
        "data mark: \\data\\\nngram 1=nr\n\\1-grams:\n\\end\\\n" + arpa.replace("<unk>", "<UNK>")
    ),
    "minus infinity": lambda arpa: arpa.replace("0\t<s>\t", "-inf\t<s>\t"),
    "exponents": lambda arpa: re.sub(r"-\d+\.\d+", lambda number: f"{float(number[0]):E}", arpa),
    "a backoff at the top": lambda arpa: re.sub(r"(\t\S+ \S+ \S+ \S+)\n", r"\1\t0.0\n", arpa),
}


@pytest.mark.parametrize("dialect", DIALECTS)
def test_reads_what_other_tools_write(tmp_path, monkeypatch, tidy, dialect):
    monkeypatch.setattr(text, "BLOCK_BYTES", 100)
    assert_scores_like(opened(tmp_path, DIALECTS[dialect](tidy)), parse_arpa(tidy))


@pytest.mark.parametrize("share", [0.2, 0.8])
def test_backs_off_exactly_when_pruning_left_gaps(tmp_path, tidy, share):
    chance = random.Random(0)
    model = {
        gram: row for gram, row in parse_arpa(tidy).items() if len(gram) in (1, 4) or chance.random() > share
    }
    assert_scores_like(opened(tmp_path, format_arpa(model)), model)


def test_a_closed_vocabulary_and_positive_scores(tmp_path):
    model = opened(tmp_path, format_arpa({("<s>",): (-99, 0), ("</s>",): (-1, 0), ("a",): (1e-7, 0)}))
    assert [score for score, _, _ in model.full_scores("a b")] == pytest.approx([0, -100, -1])


def test_the_cmu_model_of_an4(shared):
    model = load_model(shared / "corpora/an4/etc/an4.lm")
    assert model.score("A AND never") == pytest.approx(4 * -2.0253)
    assert (model.score(""), len(model.words)) == (0, 104)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("\\data\\", "data", "is not a language model"),
        ("\\data\\", "iARPA\n\\data\\", "line 1: is in IRSTLM's own format"),
        ("\\data\\", "version: 10\n", "loglin lm import"),
        ("\\data\\", "mmap lm \0", "only uncompressed"),
        ("\\end\\", "", "cut short"),
        ("ngram 2=", "ngram 2=99999999999", "but its header says 99999999999"),
        ("ngram 2=", "ngram 5=", "line 3: expected ngram 2="),
        ("\\2-grams:", "\\3-grams:", r"expected \\2-grams:"),
        ("\\1-grams:\n", "\\1-grams:\nnan\tx\n", "line 8: .* does not start with a log10 probability"),
        ("\\1-grams:\n", "\\1-grams:\n-1\tx y\n", "line 8: .* 1 word"),
        ("\\2-grams:\n", "\\2-grams:\n-1\tw0 stranger\n", "not among the 1-grams"),
        ("\tw1\t", "\tw0\t", "not among the 1-grams"),
        ("</s>", "end", "has no 1-gram for </s>"),
    ],
)
def test_names_the_fault(tmp_path, tidy, old, new, message):
    with pytest.raises(InputError, match=message):
        opened(tmp_path, tidy.replace(old, new))


@given(place=st.floats(0, 1), length=st.integers(0, 30), patch=st.text("-0.9e\\ \t\nw", max_size=5))
def test_damage_gives_a_model_or_a_clear_error(tmp_path_factory, tidy, place, length, patch):
    start = int(place * len(tidy))
    try:
        model = opened(tmp_path_factory.mktemp("damaged"), tidy[:start] + patch + tidy[start + length :])
    except InputError as error:
        assert error.source.endswith("lm")
    else:
        assert model.score("w0 w1 w2") < 0


def write_arpa(path, *sections):
    counts = "".join(f"ngram {order}={len(lines)}\n" for order, lines in enumerate(sections, 1))
    parts = (f"\n\\{order}-grams:\n" + "\n".join(lines) + "\n" for order, lines in enumerate(sections, 1))
    path.write_text("".join(["\\data\\\n", counts, *parts, "\n\\end\\\n"]))
    return path


UNIGRAMS = ["-1\t<unk>", "-99\t<s>\t-0.3", "-0.5\t</s>", "-0.6\ta\t-0.2"]


def test_the_first_of_repeated_entries_holds_as_in_kenlm(tmp_path):
    unigrams = [*UNIGRAMS, "-0.1\t</s>", "-0.7\tb", "-2\ta\t-1", "-0.8\tc", "-0.9\td", "-0.9\te"]
    bigrams = ["-0.1\t<s> a\t-0.4", "-0.2\ta b", "-3\t<s> a\t-2", "-0.3\ta c", "-0.3\tc d", "-0.3\td e"]
    path = write_arpa(tmp_path / "lm.arpa", unigrams, bigrams, ["-0.05\t<s> a b", "-4\t<s> a b"])
    ours, theirs = load_model(path), pytest.importorskip("kenlm").Model(str(path))
    for sentence in ("", "a", "a b", "a a", "b a c"):
        assert ours.score(sentence) == pytest.approx(theirs.score(sentence))


def test_the_reported_repeated_unigram(shared, loglin):
    folder = shared / "fixtures/reports/repeated-unigram"
    assert loglin("lm", "score", folder / "text", "--lm", folder / "lm.arpa") == "-0.700000\tred kite\n"


@pytest.mark.parametrize("word", ["x\fy", "\v", "x\f", "x\u00a0y", "\u3000", "x\x1cy", "x\u2028y", "x\x85y"])
def test_only_spaces_and_tabs_part_words(tmp_path, word):
    path = write_arpa(tmp_path / "lm.arpa", [*UNIGRAMS, f"-0.7\t{word}\t-0.1"], [f"-0.25\t<s> {word}"])
    model = load_model(path)
    assert model.words == ["a", word]
    assert model.score([word]) == pytest.approx(-0.25 - 0.1 - 0.5)
