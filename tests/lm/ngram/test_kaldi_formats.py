"""G.fst and G.carpa from `ngram compile`, against the ARPA file itself and against Kaldi's programs."""

import re

import numpy as np
import pytest

from loglin.errors import LoglinError
from loglin.kaldi.symbols import read_symbols
from loglin.lm.load import load_model
from loglin.lm.ngram import const_arpa
from loglin.lm.ngram.train import compile_arpa
from tests.lm.helpers import format_arpa, parse_arpa, random_text, sentence_score, trained

WORDS = [f"w{i}" for i in range(25)]
HELD_OUT = [[word for word in words if word in WORDS] for words in random_text(9, 60, words=25)]


def write_lang(directory, words, unknown="<unk>"):
    """The ids are in another order than the model's."""
    symbols = ["<eps>", *sorted([*words, unknown], reverse=True), "#0", "<s>", "</s>"]
    (directory / "words.txt").write_text("".join(f"{word} {index}\n" for index, word in enumerate(symbols)))
    (directory / "oov.txt").write_text(f"{unknown}\n")
    return directory / "words.txt"


@pytest.fixture(params=[(1, None), (2, None), (4, None), (3, (0, 1, 2))], ids=str)
def arpa(request, tmp_path):
    """It has five words that words.txt lacks."""
    order, prune = request.param
    trained(tmp_path / "lm.arpa", random_text(1, words=30), order=order, prune=prune)
    write_lang(tmp_path, WORDS)
    return tmp_path / "lm.arpa"


@pytest.mark.parametrize("name", ["G.fst", "G.carpa"])
def test_sentences_score_as_in_the_arpa_file(arpa, loglin, name):
    write_lang(arpa.parent, load_model(arpa).words)
    output = arpa.with_name(name)
    loglin("ngram", "compile", arpa, "--words", arpa.with_name("words.txt"), "--output", output)
    model, reference = load_model(output), parse_arpa(arpa.read_text())
    assert sorted(model.words) == sorted(load_model(arpa).words)
    expected = [sentence_score(reference, words) for words in HELD_OUT]
    assert [model.score(words) for words in HELD_OUT] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("name", ["G.fst", "G.carpa"])
def test_words_that_have_no_id_are_left_out(arpa, caplog, name):
    compile_arpa(arpa, arpa.with_name(name), words=arpa.with_name("words.txt"))
    assert "left out 5 words" in caplog.text
    assert sorted(load_model(arpa.with_name(name)).words) == sorted(WORDS)


def test_far_children_go_through_the_overflow_table(arpa, monkeypatch):
    words, near, far = map(arpa.with_name, ("words.txt", "near.carpa", "far.carpa"))
    compile_arpa(arpa, near, words=words)
    monkeypatch.setattr(const_arpa, "MAX_DISTANCE", 100)
    compile_arpa(arpa, far, words=words)
    assert (far.stat().st_size > near.stat().st_size) == (load_model(arpa).order > 2)
    assert list(map(load_model(far).score, HELD_OUT)) == list(map(load_model(near).score, HELD_OUT))


def rescored_by_kaldi(kaldi, directory, program, model):
    """The cost that it adds to a lattice of each sentence. The last has the unknown word."""
    ids, lines = read_symbols(directory / "words.txt").ids, []
    for number, words in enumerate([*HELD_OUT, ["w1", "<unk>", "w0"]]):
        arcs = [f"{state} {state + 1} {ids[word]} 0,0,1" for state, word in enumerate(words)]
        lines += [f"u{number}", *arcs, f"{len(words)} 0,0,", ""]
    (directory / "lat").write_text("\n".join(lines) + "\n")
    line = f"{program} ark:lat {model} ark:- | nbest-to-linear ark:- ark:/dev/null ark:/dev/null ark,t:-"
    return [float(row.split()[1]) for row in kaldi(line, directory).splitlines()]


def test_kaldi_takes_the_fst_as_its_own(arpa, kaldi, tmp_path):
    compile_arpa(arpa, tmp_path / "ours.fst", words=tmp_path / "words.txt")
    kaldi("arpa2fst --disambig-symbol=#0 --read-symbol-table=words.txt lm.arpa theirs.fst", tmp_path)
    ours, theirs = (
        rescored_by_kaldi(kaldi, tmp_path, "lattice-lmrescore", f"'fstproject --project_type=output {name}|'")
        for name in ("ours.fst", "theirs.fst")
    )
    assert len(ours) == len(HELD_OUT) + 1
    assert ours == pytest.approx(theirs, abs=1e-3)
    properties = kaldi("fstinfo ours.fst", tmp_path)
    assert re.search(r"input label sorted +y", properties) and re.search(
        r"input deterministic +y", properties
    )


def test_kaldi_takes_the_const_arpa_as_its_own(arpa, kaldi, tmp_path):
    compile_arpa(arpa, tmp_path / "ours.carpa", words=tmp_path / "words.txt")
    ids = read_symbols(tmp_path / "words.txt").ids
    numbered = {
        tuple(str(ids[word]) for word in gram): values
        for gram, values in parse_arpa(arpa.read_text()).items()
        if all(word in ids for word in gram)
    }
    (tmp_path / "ids.arpa").write_text(format_arpa(numbered))
    symbols = f"--bos-symbol={ids['<s>']} --eos-symbol={ids['</s>']} --unk-symbol={ids['<unk>']}"
    kaldi(f"arpa-to-const-arpa {symbols} ids.arpa theirs.carpa", tmp_path)
    assert (tmp_path / "ours.carpa").stat().st_size == (tmp_path / "theirs.carpa").stat().st_size
    ours, theirs = (
        rescored_by_kaldi(kaldi, tmp_path, "lattice-lmrescore-const-arpa", name)
        for name in ("ours.carpa", "theirs.carpa")
    )
    assert len(ours) == len(HELD_OUT) + 1
    np.testing.assert_allclose(ours, theirs, atol=1e-4)


@pytest.mark.parametrize("unknown", ["<UNK>", "<OOV>", "RARE"])
@pytest.mark.parametrize("name", ["G.fst", "G.carpa"])
def test_the_unknown_word_is_that_of_the_lang_directory(tmp_path, unknown, name):
    model = trained(tmp_path / "lm.arpa", random_text(1, words=30), WORDS, unknown, order=2)
    compile_arpa(tmp_path / "lm.arpa", tmp_path / name, words=write_lang(tmp_path, WORDS, unknown))
    assert load_model(tmp_path / name, unknown).score("w1 x w0") == pytest.approx(
        model.score("w1 x w0"), abs=1e-4
    )


@pytest.mark.parametrize(
    ("name", "words", "memory", "said"),
    [
        ("G.fst", None, None, "`words` is needed"),
        ("lm.bin", WORDS, None, "`words` is needed"),
        ("G.carpa.gz", WORDS, None, "leave out .gz"),
        ("G", WORDS, None, "must end in"),
        ("G.fst", [word.upper() for word in WORDS], None, "upper case"),
        ("G.carpa", WORDS, "10M", "of memory"),
    ],
)
def test_refusals_write_nothing(tmp_path, name, words, memory, said):
    trained(tmp_path / "lm.arpa", random_text(1, words=25), order=2)
    table = words and write_lang(tmp_path, words)
    before = set(tmp_path.iterdir())
    with pytest.raises(LoglinError, match=said):
        compile_arpa(tmp_path / "lm.arpa", tmp_path / name, words=table, memory=memory)
    assert set(tmp_path.iterdir()) == before
