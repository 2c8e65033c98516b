import re
import resource

import numpy as np
import pytest

from loglin.errors import InputError, LoglinError
from loglin.lm.rnnme import Rnnme, training
from loglin.lm.rnnme.mikolov import read_rnnlm, write_rnnlm
from loglin.lm.rnnme.options import ModelOptions, TrainingOptions
from tests.lm.rnnme.reference import random_model


def word_scores(model, path):
    return np.concatenate(model.word_scores(path.read_text("utf-8").splitlines()))


def printed_scores(output):
    return np.log10([float(p) for p in re.findall(r"(?m)^\d+\t([\d.]+)\t", output)])


@pytest.fixture(scope="module", params=[0, 5], ids=["plain", "compressed"])
def exported(request, texts, tmp_path_factory):
    directory = tmp_path_factory.mktemp("exported")
    sizes = ModelOptions(cell="sigmoid", hidden=10, projection=request.param, classes=4, table=0.002)
    model = training.train(
        [texts / "train"], texts / "valid", directory / "model", sizes, TrainingOptions(epochs=2)
    )
    write_rnnlm(model, directory / "rnnlm")
    return model, directory / "rnnlm"


@pytest.mark.parametrize(("name", "tolerance"), [("model.bin", 1e-5), ("model.txt.gz", 0.01)])
def test_import_gives_rnnlms_probabilities(name, tolerance, shared, loglin, tmp_path):
    fixture = shared / "fixtures/rnnlm"
    loglin("lm", "import", fixture / name, "--output", tmp_path / "model")
    scores = word_scores(Rnnme.load(tmp_path / "model"), fixture / "test.txt")
    expected = printed_scores((fixture / "bin_exact.words.txt").read_text())
    np.testing.assert_allclose(10**scores, 10**expected, atol=tolerance)
    assert 10 ** -scores.mean() == pytest.approx(53.9973, abs=max(tolerance, 1e-4))


def test_a_model_with_no_unknown_word_passes_over_words_as_rnnlm_does(shared):
    fixture = shared / "fixtures/rnnlm"
    scores = word_scores(read_rnnlm(fixture / "model.bin", unknown="none"), fixture / "test_oov.txt")
    known = scores[~np.isclose(scores, -8)]
    np.testing.assert_allclose(known, printed_scores((fixture / "bin_oov.words.txt").read_text()), atol=0.05)


def test_export_then_import_changes_nothing(exported, texts):
    model, path = exported
    np.testing.assert_array_equal(
        word_scores(read_rnnlm(path), texts / "valid"), word_scores(model, texts / "valid")
    )


def test_rnnlm_reads_what_is_exported(exported, texts, kaldi):
    model, path = exported
    theirs = printed_scores(kaldi(f"rnnlm -rnnlm {path} -test {texts}/valid -debug 2"))
    # rnnlm's first sentence does not start from the state of all ones.
    np.testing.assert_allclose(word_scores(model, texts / "valid")[7:], theirs[7:], atol=0.05)


def test_kaldi_reads_what_is_exported(exported, kaldi, tmp_path):
    model, path = exported
    words = ["é2", "sees", "a1", "b4", "c0", "é2"]
    symbols = ["<eps>", *dict.fromkeys(words)]
    (tmp_path / "words").write_text("".join(f"{word} {i}\n" for i, word in enumerate(symbols)), "utf-8")
    arcs = "".join(f"{i} {i + 1} {symbols.index(word)} 0,0,1\n" for i, word in enumerate(words))
    (tmp_path / "lattice").write_text(f"key\n{arcs}6 0,0,\n\n")
    line = f"lattice-lmrescore-rnnlm --max-ngram-order=9 words ark:lattice {path} ark,t:-"
    cost = sum(map(float, re.findall(r"\t([-\d.e]+),", kaldi(line, tmp_path))))
    assert cost == pytest.approx(-model.score(words) * np.log(10), abs=0.2)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:100], "not a model of rnnlm"),
        (lambda data: data[:900], "vocabulary entry"),
        (lambda data: data[:-6], "cut short"),
        (lambda data: data + bytes(8), "more weights"),
        (lambda data: data[:-4] + np.float32("nan").tobytes(), "not finite"),
        (lambda data: data.replace(b"version: 10", b"version: 9"), "only version 10"),
        (lambda data: data.replace(b"connections: 2000", b"connections: 2000000000000000"), "GB of memory"),
        (lambda data: data.replace(b"hidden layer size: 10", b"hidden layer size: -1"), "not a count"),
    ],
)
def test_damaged_files_are_named(damage, message, exported, tmp_path):
    (tmp_path / "damaged").write_bytes(damage(exported[1].read_bytes()))
    with pytest.raises(InputError, match=f"damaged: .*{message}"):
        read_rnnlm(tmp_path / "damaged")


def test_a_false_table_size_takes_no_memory(exported, tmp_path):
    data = exported[1].read_bytes().replace(b"connections: 2000", b"connections: 400000000")
    (tmp_path / "damaged").write_bytes(data)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    with pytest.raises(InputError, match="cut short"):
        read_rnnlm(tmp_path / "damaged")
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss < 1.5 * before


def test_export_says_what_the_format_cannot_hold(tmp_path):
    with pytest.raises(LoglinError, match="its cell is lstm; its classes are not by frequency"):
        write_rnnlm(random_model("lstm"), tmp_path / "rnnlm")
    assert not list(tmp_path.iterdir())
