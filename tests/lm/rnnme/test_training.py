import gzip
import json
import logging

import numpy as np
import pytest

from loglin.errors import LoglinError
from loglin.lm.corpus import TextCorpus
from loglin.lm.rnnme import Rnnme, defaults, loop, training
from loglin.lm.rnnme.options import ModelOptions, TrainingOptions
from loglin.lm.rnnme.training_text import TrainingText

WITH_MEMORY = (6 * 5**3) ** (1 / 7)  # the perplexity of the source of `texts`
WITHOUT_MEMORY = (6 * 6 * 5**3) ** (1 / 7)
SMALL = ModelOptions(hidden=32, table=0.01)


def train(texts, output, model=SMALL, text="train", valid="valid", start=None, restart=False, **options):
    options = TrainingOptions(**{"epochs": 4, "threads": 1} | options)
    arguments = [texts / text], texts / valid, output, model, options
    return training.train(*arguments, initial=start, restart_if_changed=restart)


def perplexity(model, path):
    return 10 ** -np.concatenate(model.word_scores(path.read_text("utf-8").splitlines())).mean()


@pytest.mark.parametrize(
    ("flags", "possible"),
    [
        ("--hidden 32", WITH_MEMORY),
        ("--hidden 32 --threads 2 --streams 6", WITH_MEMORY),
        ("--hidden 32 --order 0 --class-method frequency --classes 3", WITH_MEMORY),
        ("--cell feedforward --window 5", WITH_MEMORY),
        ("--cell feedforward --window 3", WITHOUT_MEMORY),
        ("--cell sigmoid --hidden 3", WITHOUT_MEMORY),
        ("--hidden 0", WITHOUT_MEMORY),
    ],
)
def test_each_model_learns_what_it_can_see(flags, possible, texts, loglin, tmp_path):
    output = tmp_path / "model"
    arguments = texts / "train", "--valid", texts / "valid", "--output", output, "--threads", 1
    flags += " --dropout 0 --weight-decay 0 --rate 0.015 --epochs 15"
    result = json.loads(loglin("lm", "train", *arguments, *flags.split(), "--json"))
    measured = perplexity(Rnnme.load(output), texts / "valid")
    assert measured == pytest.approx(possible, rel=0.08)
    assert result["validation_perplexity"] == pytest.approx(measured, rel=1e-5)
    assert json.loads(loglin("lm", "info", output, "--json")) == result
    assert list(tmp_path.iterdir()) == [output]


def test_a_resumed_run_equals_an_unbroken_one(texts, tmp_path, monkeypatch, caplog):
    caplog.set_level(logging.INFO, "loglin")
    train(texts, tmp_path / "whole")
    learn_round = loop.TrainingLoop._learn_round

    def interrupted(self):
        result = learn_round(self)
        if self.state.rounds == 3:
            raise KeyboardInterrupt
        return result

    for name, seed in (("resumed", 0), ("restarted", 5)):
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(loop.TrainingLoop, "_learn_round", interrupted)
            train(texts, tmp_path / name, seed=seed)
        assert not (tmp_path / name).exists()
        kept = {path: path.read_bytes() for path in (tmp_path / f"{name}.training").iterdir()}
        with pytest.raises(LoglinError, match="differs: `epochs` was 4 and is 5"):
            train(texts, tmp_path / name, epochs=5)
        assert kept == {path: path.read_bytes() for path in (tmp_path / f"{name}.training").iterdir()}
        (tmp_path / f"{name}.training/.part-0-optimiser").touch()
        train(texts, tmp_path / name, restart=True)
        assert not (tmp_path / f"{name}.training").exists()
        assert (tmp_path / name).read_bytes() == (tmp_path / "whole").read_bytes()
    assert caplog.text.count("resuming after epoch 2") == caplog.text.count("starts afresh") == 1


def test_a_resumed_run_keeps_the_default_length_that_it_began_with(texts, tmp_path, monkeypatch):
    def interrupted(self):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(defaults, "EPOCHS", (4,) * 5)
        patch.setattr(loop.TrainingLoop, "_learn_round", interrupted)
        train(texts, tmp_path / "model", epochs=None)
    monkeypatch.setattr(defaults, "EPOCHS", (2,) * 5)
    resumed, fresh = (train(texts, tmp_path / name, epochs=None) for name in ("model", "fresh"))
    assert resumed.notes["tokens_learned"] == 2 * fresh.notes["tokens_learned"]


def test_a_second_run_on_one_output_is_refused(texts, tmp_path, monkeypatch):
    learn_round = loop.TrainingLoop._learn_round

    def with_a_rival(self):
        monkeypatch.undo()
        for _ in range(2):  # a refused run leaves the lock in place
            with pytest.raises(LoglinError, match="another run"):
                train(texts, tmp_path / "model")
        return learn_round(self)

    monkeypatch.setattr(loop.TrainingLoop, "_learn_round", with_a_rival)
    train(texts, tmp_path / "model", epochs=1)
    assert list(tmp_path.iterdir()) == [tmp_path / "model"]


def test_a_model_is_not_trained_into_a_stream(texts, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(LoglinError, match="not a regular file"):
        train(texts, "-")


def test_divergence_is_rolled_back(texts, tmp_path, caplog):
    model = train(texts, tmp_path / "model", table_rate=300, rate=1)
    assert "diverged" in caplog.text
    assert perplexity(model, texts / "valid") < 2 * WITHOUT_MEMORY


def test_hopeless_rates_are_an_error(texts, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "MOST_ROLLBACKS", 1)
    with pytest.raises(LoglinError, match="diverged 2 times"):
        train(texts, tmp_path / "model", rate=1000, table_rate=1000)
    assert not list(tmp_path.iterdir())


def test_training_stops_early_and_keeps_the_best(texts, tmp_path, caplog):
    caplog.set_level(logging.INFO, "loglin")
    (tmp_path / "model").touch(0o600)
    model = train(texts, tmp_path / "model", valid="other valid", epochs=200, patience=2)
    assert (tmp_path / "model").stat().st_mode & 0o777 == 0o600
    seen = [record.args[2] for record in caplog.records if "on validation" in record.msg]
    assert len(seen) < 20
    assert perplexity(model, texts / "other valid") == pytest.approx(min(seen), rel=1e-4)


def test_epochs_may_be_a_fraction_and_are_validated_in_parts(texts, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "ROUND_TOKENS", 4000)
    model = train(texts, tmp_path / "model", epochs=1.5)
    assert model.notes["tokens_learned"] == pytest.approx(1.5 * 10_500, rel=0.01)


def test_fine_tuning_fits_new_text(texts, tmp_path):
    base = train(texts, tmp_path / "base")
    tuned = train(texts, tmp_path / "tuned", ModelOptions(), "other train", "other valid", tmp_path / "base")
    assert perplexity(tuned, texts / "other valid") < 0.7 * perplexity(base, texts / "other valid")


def test_text_as_users_save_it_gives_the_same_model(texts, tmp_path):
    lines = (texts / "train").read_text("utf-8").splitlines()
    messy = "\ufeff" + "".join(f"<s> {line}\t</s>\r\n\r\n" for line in lines)
    (tmp_path / "messy.gz").write_bytes(gzip.compress(messy.encode()))
    train(texts, tmp_path / "clean", epochs=1)
    train(texts, tmp_path / "messy", text=tmp_path / "messy.gz", epochs=1)
    assert (tmp_path / "messy").read_bytes() == (tmp_path / "clean").read_bytes()


@pytest.mark.parametrize(
    ("text", "sizes"),
    [("word", ModelOptions()), ("a b c " * 30_000, SMALL)],
    ids=["one word", "one long line"],
)
def test_extreme_texts(text, sizes, tmp_path):
    (tmp_path / "text").write_text(text)
    model = train(tmp_path, tmp_path / "model", sizes, "text", "text", epochs=2, threads=2)
    assert perplexity(model, tmp_path / "text") < 2.5


def test_one_long_line_is_divided_like_any_text(tmp_path):
    (tmp_path / "text").write_text("a b\n" + "a b c " * 30_000 + "\nb c\n")
    (tmp_path / "valid").write_text("a b c")
    model = train(tmp_path, tmp_path / "model", SMALL, "text", epochs=0.2)
    assert model.notes["tokens_learned"] == pytest.approx(18_000, rel=0.15)
    with TextCorpus([tmp_path / "text"]) as corpus:
        text = TrainingText([corpus], shuffle=False)
        np.testing.assert_array_equal(text.read(text.epoch(0, 0)), corpus.read())


def test_fine_tuning_that_gains_nothing_is_pointed_out(texts, tmp_path, caplog):
    (upper := tmp_path / "upper").write_text((texts / "valid").read_text("utf-8").upper(), "utf-8")
    train(texts, tmp_path / "base", epochs=1)
    assert not caplog.text
    train(texts, tmp_path / "tuned", ModelOptions(), upper, start=tmp_path / "base", check_vocabulary=False)
    assert "gained nothing" in caplog.text


def test_a_text_and_a_word_list_may_each_be_one_name(texts, tmp_path):
    (tmp_path / "vocab").write_text("sees\na1\n")
    names = str(texts / "train"), texts / "valid", tmp_path / "model"
    model = training.train(*names, SMALL, TrainingOptions(epochs=0.1), word_list=str(tmp_path / "vocab"))
    assert sorted(model.words) == ["a1", "sees"]


def test_vocabulary_options(texts, loglin, tmp_path):
    (tmp_path / "vocab").write_text("sees\na1\nunseen\n")
    output = tmp_path / "model"
    common = "lm", "train", texts / "train", "--valid", texts / "valid", "--output", output, "--epochs", 1
    loglin(*common, "--vocab", tmp_path / "vocab", "--unknown", "<OOV>")
    model = Rnnme.load(output)
    assert (sorted(model.words), model.unknown) == (["a1", "sees", "unseen"], "<OOV>")
    loglin(*common, "--vocab-size", 7)
    assert sorted(Rnnme.load(output).words) == ["sees", *(f"é{i}" for i in range(6))]


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        ("\n\n", "", "has no words"),
        ("a </s> b\n", "", "line 1"),
        ("a b\n", "--table 1e8", "GB of memory"),
        ("a b\n", "--hidden 0 --order 0", "neither"),
        ("a b\n", "--cell none --hidden 5", "hidden units"),
        ("a b\n", "--initial other --hidden 5", "fixes the vocabulary"),
    ],
)
def test_errors_come_at_the_start(text, flags, message, loglin, tmp_path):
    path = tmp_path / "text"
    path.write_text(text)
    arguments = path, "--valid", path, "--output", tmp_path / "model", *flags.split()
    assert message in loglin("lm", "train", *arguments, fails=True)
    assert list(tmp_path.iterdir()) == [path]


def test_an_epoch_has_all_in_domain_text_and_a_fresh_share_of_the_rest(texts):
    with TextCorpus([texts / "train"]) as general, TextCorpus([texts / "other train"]) as in_domain:
        text = TrainingText([general, in_domain], subsample=0.25, shuffle=False)
        epochs = [text.read(text.epoch(0, number)) for number in (0, 1)]
        for ids in epochs:
            np.testing.assert_array_equal(ids[-len(in_domain) :], in_domain.read())
            assert len(ids) - len(in_domain) == pytest.approx(len(general) / 4, rel=0.05)
        assert not np.array_equal(*epochs)
        whole = TrainingText([general])
        shuffled = whole.read(whole.epoch(0, 0)).reshape(-1, 7).tolist()
        assert shuffled != (sentences := general.read().reshape(-1, 7).tolist())
        assert sorted(shuffled) == sorted(sentences)


def test_the_output_may_not_replace_the_text(loglin, tmp_path):
    path = tmp_path / "text"
    path.write_text("a b\n")
    assert str(path) in loglin("lm", "train", path, "--valid", path, "--output", path, fails=True)
    assert path.read_text() == "a b\n"
