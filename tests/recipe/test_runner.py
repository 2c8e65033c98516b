import logging

import pytest

from loglin.errors import LoglinError
from loglin.recipe import fingerprint
from loglin.recipe.fingerprint import Fingerprint, Step
from loglin.recipe.runner import Runner


@pytest.fixture
def run(tmp_path, caplog):
    """Runs a small real step, and returns what the runner said of it."""
    caplog.set_level(logging.INFO, "loglin")
    text, model = tmp_path / "text", tmp_path / "model.arpa"
    text.write_text("a b\nb a\n")

    def run(*options, threads=1):
        step = Step("ngram", ["ngram", "train", text, "--output", model, *options], [text], [model])
        Runner(tmp_path, threads).run(step, outdates=tmp_path / "table")
        return caplog.messages[-1]

    return run


def test_a_step_is_no_rank_of_the_launcher_that_started_the_recipe(tmp_path, monkeypatch):
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "4")
    (text := tmp_path / "text").write_text("a b\nb a\n")
    command = ["lm", "train", text, "--valid", text, "--output", tmp_path / "lm", "--epochs", "1"]
    Runner(tmp_path, 1).run(Step("rnnme", command, [text], trains=True), outdates=tmp_path / "table")
    assert (tmp_path / "lm").exists()


def test_a_step_repeats_only_after_a_change(run, tmp_path):
    assert run().endswith("running")
    assert "# loglin ngram train" in (tmp_path / "log/ngram.log").read_text()
    (tmp_path / "table").touch()
    (tmp_path / "text").write_text("a b\nb a\n")
    assert run(threads=2).endswith("up to date")
    assert (tmp_path / "table").exists()

    (tmp_path / "text").write_text("a b\nb b\n")
    assert run().endswith("text changed")
    assert not (tmp_path / "table").exists()
    assert run("--order", "2").endswith("command changed")
    (tmp_path / "model.arpa").unlink()
    assert run("--order", "2").endswith("model.arpa changed")
    assert "ngram 2=" in (tmp_path / "model.arpa").read_text()


def test_a_failed_step_gives_its_cause_and_is_not_done(run, tmp_path):
    run()
    (tmp_path / "text").unlink()
    with pytest.raises(LoglinError, match=r"ngram failed: .*text: No such file.*ngram\.log"):
        run()
    with pytest.raises(LoglinError, match="has not finished"):
        Runner(tmp_path, 1).seconds("ngram")


def test_the_launcher_starts_only_a_trainer_and_does_not_hide_its_error(tmp_path):
    runner = Runner(tmp_path, 1, ["sh", "-c", "printf 'Error: of a rank\\nof the launcher\\n' >&2; exit 1"])
    runner.run(Step("help", ["decode", "--help"], []), outdates=tmp_path / "table")
    with pytest.raises(LoglinError, match="am failed: of a rank "):
        runner.run(Step("am", ["am", "train"], [], trains=True), outdates=tmp_path / "table")


def test_two_runs_do_not_share_a_directory(tmp_path):
    with Runner(tmp_path, 1).locked(), pytest.raises(LoglinError, match="another run"):
        Runner(tmp_path, 1).locked().__enter__()


def test_a_file_named_in_an_option_is_watched_and_a_damaged_record_is_none(run, tmp_path):
    (words := tmp_path / "words").write_text("a\nb\n")
    run(f"--vocab={words}")
    assert run(f"--vocab={words}").endswith("up to date")
    words.write_text("a\nb\nc\n")
    assert run(f"--vocab={words}").endswith("words changed")
    (tmp_path / "log/ngram.done").write_text("")
    assert run(f"--vocab={words}").endswith("running")


@pytest.mark.parametrize("most_hashed", [0, 100])
@pytest.mark.parametrize("entry", ["in.ark:2", "gunzip -c in.ark |", "copy-feats scp:inner.scp - |"])
def test_what_an_scp_file_reads_is_watched(tmp_path, monkeypatch, entry, most_hashed):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(fingerprint, "MOST_HASHED_BYTES", most_hashed)
    (tmp_path / "feats.scp").write_text(f"a {entry}\n")
    (tmp_path / "inner.scp").write_text("a in.ark:2\n")
    step = Step("decode", [], [tmp_path / "feats.scp"])
    (tmp_path / "in.ark").write_text("one")
    first = Fingerprint.of(step)
    assert Fingerprint.of(step).short == first.short
    (tmp_path / "in.ark").write_text("another")
    assert Fingerprint.of(step).short != first.short
