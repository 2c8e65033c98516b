import gzip
import json
import subprocess
import sys

import numpy as np
import pytest

from loglin.errors import LoglinError
from loglin.lm.evaluate import perplexity
from loglin.lm.load import load_model
from loglin.lm.ngram import probing, resources, train
from loglin.lm.ngram.options import NgramOptions
from loglin.lm.ngram.train import train_ngram
from tests.lm.helpers import kneser_ney, parse_arpa, random_text, total_probability, trained, write_text


@pytest.fixture
def many_shards(monkeypatch):
    monkeypatch.setattr(resources, "CACHED_ROWS", 200)
    monkeypatch.setattr(train, "BLOCK_TOKENS", 97)
    monkeypatch.setattr(probing, "PART_BITS", 3)


def test_equals_the_file_of_lmplz(shared, loglin, tmp_path):
    fixture = shared / "fixtures/ngram"
    loglin("ngram", "train", fixture / "train.txt", "--output", tmp_path / "lm.arpa.gz")
    ours, theirs = (
        gzip.decompress(path.read_bytes()) for path in (tmp_path / "lm.arpa.gz", fixture / "4gram.arpa.gz")
    )
    ours, theirs = parse_arpa(ours.decode()), parse_arpa(theirs.decode())
    assert list(ours) == list(theirs)
    np.testing.assert_allclose(list(ours.values()), list(theirs.values()), atol=1e-6)


@pytest.mark.parametrize(
    ("order", "prune"), [(1, (0,)), (2, (0,)), (3, (0, 1)), (4, (2, 2, 3)), (6, (0, 0, 1))]
)
def test_equals_lmplz(kaldi, tmp_path, many_shards, order, prune):
    text = write_text(tmp_path / "text", random_text(order, words=400))
    flags = f"-o {order} -S 50M -T {tmp_path} --discount_fallback --prune {' '.join(map(str, prune))}"
    theirs = parse_arpa(kaldi(f"lmplz {flags} < {text}"))
    train_ngram([text], tmp_path / "lm.arpa", NgramOptions(order=order, prune=prune))
    ours = parse_arpa((tmp_path / "lm.arpa").read_text())
    assert ours.keys() == theirs.keys()
    np.testing.assert_allclose([ours[gram] for gram in theirs], list(theirs.values()), atol=1e-6)


@pytest.mark.parametrize("prune", [(0,), (3,)])
@pytest.mark.parametrize("order", [1, 2, 3, 5])
def test_follows_the_formulas_and_sums_to_one(tmp_path, many_shards, order, prune):
    sentences = random_text(order, sentences=150)
    options = NgramOptions(order=order, prune=prune, threads=2)
    summary = train_ngram([write_text(tmp_path / "text", sentences)], tmp_path / "lm.arpa", options)
    ours = {gram: score for gram, (score, _) in parse_arpa((tmp_path / "lm.arpa").read_text()).items()}
    assert ours.pop(("<s>",)) == 0
    assert ours == pytest.approx(
        kneser_ney(sentences, order, summary.discounts, options.thresholds()), abs=1e-5
    )
    model = load_model(tmp_path / "lm.arpa")
    for history in ([], sentences[0], sentences[1][:2], ["never", "w0"]):
        assert total_probability(model, history) == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("name", ["lm.arpa", "lm.bin"])
def test_threads_do_not_change_the_file(tmp_path, many_shards, name):
    text = write_text(tmp_path / "text", random_text(0))
    for threads in (1, 3):
        train_ngram([text], tmp_path / f"{threads}{name}", NgramOptions(threads=threads))
    assert (tmp_path / f"1{name}").read_bytes() == (tmp_path / f"3{name}").read_bytes()


@pytest.mark.parametrize("sentences", [[["a"]], [["a", "b"]] * 50, [["a"] * 3000]])
def test_falls_back_where_discounts_are_undefined(tmp_path, caplog, sentences):
    model = trained(tmp_path / "lm.bin", sentences, order=5)
    assert "0.5, 1 and 1.5" in caplog.text
    assert total_probability(model, ["a"]) == pytest.approx(1, abs=1e-5)


def test_a_vocabulary_is_as_if_the_text_had_been_mapped(tmp_path):
    sentences, listed = random_text(1), [f"w{i}" for i in range(20)]
    trained(tmp_path / "a.arpa", sentences, listed, "<OOV>")
    trained(
        tmp_path / "b.arpa", [[word if word in listed else "<OOV>" for word in line] for line in sentences]
    )
    assert (tmp_path / "a.arpa").read_text() == (tmp_path / "b.arpa").read_text()


def test_listed_words_that_never_occur_get_some_probability(tmp_path):
    model = trained(tmp_path / "lm.bin", random_text(1), ["w0", "w1", "absent"])
    assert model.words == [word for word in model.words if word in ("w0", "w1")] + ["absent"]
    assert total_probability(model, ["absent"]) == pytest.approx(1, abs=1e-5)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_the_least_memory_that_it_asks_for_is_enough(tmp_path, loglin):
    ids = np.random.default_rng(0).zipf(1.1, (50_000, 12)) % 5000
    text = write_text(tmp_path / "text", ids.astype(str).tolist())
    arguments = ["ngram", "train", text, "--output", tmp_path / "lm.bin", "--memory"]
    least = loglin(*arguments, "1M", fails=True).split("--memory ")[1].split()[0]
    assert [path.name for path in tmp_path.iterdir()] == ["text"]
    report = "atexit.register(lambda: print(open('/proc/self/status').read()))"
    script = f"import atexit, loglin.cli; {report}; loglin.cli.main()"
    status = subprocess.run(
        [sys.executable, "-c", script, *arguments, least], capture_output=True, text=True, check=True
    )
    assert int(status.stdout.split("VmHWM:")[1].split()[0]) <= 1024 * int(least[:-1])


def test_penn_treebank(tmp_path):
    treebank = pytest.importorskip("treebank")
    for name in ("train", "test"):
        (tmp_path / name).write_text(treebank.penn[name])
    train_ngram([tmp_path / "train"], tmp_path / "kn5.bin", NgramOptions(order=5))
    result = perplexity(load_model(tmp_path / "kn5.bin"), tmp_path / "test")
    assert (round(result.perplexity, 2), result.tokens) == (141.19, 82430)


def test_the_command_reads_several_texts_and_standard_input(tmp_path, loglin):
    sentences = random_text(2)
    texts = [
        write_text(tmp_path / name, part) for name, part in (("a", sentences[:99]), ("b", sentences[99:]))
    ]
    result = json.loads(
        loglin("ngram", "train", *texts, "--order", 2, "--output", tmp_path / "two.arpa", "--json")
    )
    assert result["tokens"] == sum(len(words) + 1 for words in sentences)
    command = [
        sys.executable,
        "-m",
        "loglin",
        "ngram",
        "train",
        "-",
        "--order",
        "2",
        "--output",
        "/dev/stdout",
    ]
    piped = subprocess.run(command, input=b"".join(text.read_bytes() for text in texts), capture_output=True)
    assert piped.stdout == (tmp_path / "two.arpa").read_bytes()


@pytest.mark.parametrize(
    "options", [{"prune": (2, 1)}, {"order": 1, "prune": (0, 0)}, {"memory": "lots"}, {"order": 7}]
)
def test_refuses_bad_options(options):
    with pytest.raises(LoglinError, match=f"`{list(options)[-1]}`"):
        NgramOptions(**options)


def test_never_replaces_its_text(tmp_path, loglin):
    text = write_text(tmp_path / "text", [["a"]])
    assert "is an input too" in loglin("ngram", "train", text, "--output", text, fails=True)
    assert text.read_text() == "a\n"
