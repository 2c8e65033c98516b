"""Calls that a new user tries, beyond those that the manual shows."""

from pathlib import Path

import pytest

import loglin
from loglin.kaldi.lang import read_words

WORDS, GRAPH, LATTICES = "data/lang/words.txt", "exp/tri2b/graph", "exp/tri2b/decode_dev"
OLD_LM = "data/lang_test/G.fst"
pytestmark = pytest.mark.usefixtures("in_the_demo")


def test_each_pass_of_a_reader_sees_every_lattice():
    keys = [key for key, _ in loglin.read_lattices(LATTICES)]
    lattices = loglin.LatticeReader(LATTICES, WORDS)
    assert next(lattices.nbest(2))[0] == keys[0]
    assert list(dict(lattices.best_paths())) == list(dict(lattices)) == keys
    lattices.write_slf(Path("all.slf"))
    again = loglin.LatticeReader("slf:all.slf", WORDS)
    assert list(dict(again)) == list(dict(again)) == keys


def test_one_name_may_stand_for_a_list_of_them():
    assert loglin.rescore_lattices(LATTICES, "exp/new", loglin.RescoringModels(WORDS, OLD_LM, "4gram.bin"))

    def figures(ignore):
        scored = loglin.score_directory("data/dev", GRAPH, LATTICES, ignore=ignore)
        return scored.scores.total, loglin.LatticeReader(LATTICES, WORDS).oracle("data/dev/text", ignore)

    assert figures("THE") == figures(["THE"]) != figures([])


def test_options_take_a_list_for_a_tuple():
    assert loglin.RescoreOptions(weights=[0.6, 0.4]) == loglin.RescoreOptions(weights=(0.6, 0.4))
    with pytest.raises(loglin.LoglinError, match="`weights` must be at least 0"):
        loglin.RescoreOptions(weights=[2, -1])


def test_reprs_are_short_and_agree():
    model = loglin.AcousticModel.load("exp/loglin")
    _, network = next(loglin.LatticeReader(LATTICES).confusion_networks())
    assert max(len(repr(each)) for each in (model.pipeline, network)) < 200
    assert f" {model.classifier.parameters.shape[1] - 1} features" in repr(model)


def replace_words(directory, change):
    words = change(loglin.read_symbols(f"{directory}/words.txt").words)
    Path(directory, "words.txt").unlink()  # it is a link to the other tests' file
    Path(directory, "words.txt").write_text("".join(f"{word} {i}\n" for i, word in enumerate(words)))


@pytest.mark.parametrize("gained", [False, True])
def test_a_shifted_word_list_in_its_own_directory_is_refused(gained):
    symbols = loglin.read_symbols(WORDS)
    last = symbols.ids["#0"] - 1
    for directory in GRAPH, "data/lang":
        if gained:  # which only the lexicon shows
            word = symbols.words[last]
            Path(directory, "phones/align_lexicon.txt").write_text(f"A A a\n{word} {word} a b\n")
            Path(directory, "phones/align_lexicon.int").write_text(f"3 3 1\n{last} {last} 1 2\n")
            assert read_words(directory).words == symbols.words
        replace_words(directory, lambda words: words[:50] + (["NEW", *words[50:]] if gained else words[51:]))
    for job in (
        lambda: loglin.Recognizer("exp/loglin", GRAPH),
        lambda: loglin.decode_data("exp/loglin", GRAPH, "data/dev", "exp/new"),
        lambda: loglin.align_data("exp/loglin", "data/lang", "data/dev", "exp/new"),
    ):
        with pytest.raises(loglin.LoglinError, match=r"words\.txt: .* restore the words\.txt"):
            job()
