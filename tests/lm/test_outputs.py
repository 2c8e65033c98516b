"""The language-model commands and calls replace only an earlier output of their own kind."""

import shutil
from pathlib import Path

import pytest

from loglin.errors import OverwriteError
from loglin.lm import corpus
from loglin.lm.ngram.train import compile_arpa, train_ngram
from loglin.lm.rnnme import training
from loglin.lm.rnnme.mikolov import read_rnnlm, write_rnnlm
from loglin.lm.select import select_text
from loglin.lm.vocabulary import read_word_list
from tests.lm.helpers import random_text, write_text

SEEDS = Path(__file__).parents[1] / "fuzz/seeds"


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_text(tmp_path / "text", random_text(0, 50))
    write_text(tmp_path / "vocab", [[f"w{number}"] for number in range(60)])
    Path("nbest").write_text("u-1 a b\n")
    for name in ("lm.arpa", "rnnlm.bin"):
        shutil.copy(SEEDS / name, name)
    read_rnnlm("rnnlm.bin").save("net")
    shutil.copy(SEEDS / "final.mdl", "other.bin")


@pytest.mark.parametrize(
    "line",
    [
        "ngram train text --output out",
        "ngram train text --unknown RARE --output out.gz",
        "ngram train text --output out.bin",
        "ngram compile lm.arpa --output out.bin",
        "lm train text --valid text --hidden 4 --table 0.001 --epochs 0.2 --threads 1 --output out",
        "lm import rnnlm.bin --output out",
        "lm export net --output out",
        "lm select text --valid text --output out",
        "lm nbest nbest --lm lm.arpa --output out",
    ],
)
def test_commands(loglin, line):
    output = Path(line.split()[-1])
    shutil.copy("other.bin", output)
    assert "--overwrite" in loglin(*line.split(), fails=True)
    assert output.read_bytes() == Path("other.bin").read_bytes()
    loglin(*line.split(), "--overwrite")
    loglin(*line.split())


@pytest.mark.parametrize(
    ("call", "victim"),
    [
        (lambda path: train_ngram(["text"], path), "vocab"),
        (lambda path: train_ngram(["text"], path), "other.bin"),
        (lambda path: compile_arpa("lm.arpa", path), "rnnlm.bin"),
        (lambda path: training.train(["text"], "text", path), "text"),
        (lambda path: training.train(["text"], "text", path), "lm.arpa"),
        (lambda path: training.train(["text"], "text", path, initial=path), "net"),
        (lambda path: select_text(["text"], "text", path), "lm.arpa"),
        (lambda path: select_text(["text"], "text", path, word_list=read_word_list(path)), "vocab"),
        (lambda path: read_rnnlm("rnnlm.bin").save(path), "rnnlm.bin"),
        (lambda path: write_rnnlm(read_rnnlm("rnnlm.bin"), path), "net"),
    ],
)
def test_calls_refuse_before_they_read_any_text(monkeypatch, call, victim):
    monkeypatch.setattr(corpus, "sentence_blocks", None)
    before = Path(victim).read_bytes()
    with pytest.raises(OverwriteError):
        call(victim)
    assert Path(victim).read_bytes() == before
