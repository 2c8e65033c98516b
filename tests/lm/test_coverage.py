"""Text that does not fit its vocabulary is refused, and right text never is."""

import gzip
from collections import Counter
from itertools import islice
from pathlib import Path

import pytest

from loglin.errors import InputError
from loglin.lm import evaluate
from loglin.lm.coverage import require_coverage
from loglin.lm.load import load_model
from loglin.lm.ngram.train import train_ngram
from loglin.lm.utterance_ids import sentence_blocks
from loglin.lm.vocabulary import read_word_list
from tests.lm.helpers import parse_arpa

SMALL = "--hidden 4 --table 0.001 --epochs 0.2 --threads 1"


@pytest.fixture(scope="module")
def folder(tmp_path_factory, demo, loglin):
    folder = tmp_path_factory.mktemp("coverage")
    lines = (demo / "lm/dev.txt").read_text().splitlines()[:150]
    words = sorted({word for line in lines for word in line.split()} | {"I", "A"})
    ids = {word: str(number) for number, word in enumerate(words, 2)}
    texts = {
        "right": lines,
        "case": [f"A {line.lower()} I" for line in lines],
        "integers": [" ".join(map(ids.get, line.split())) for line in lines],
        "language": [line[::-1] for line in lines],
        "ids": [f"spk1-utt{number} {line}" for number, line in enumerate(lines)],
        "words.txt": ["<eps> 0", "<UNK> 1", *map(" ".join, ids.items())],
    }
    for name, text in texts.items():
        (folder / name).write_text("\n".join(text) + "\n")
        keyed = (f"u{number}-1 {line}\n" for number, line in enumerate(text))
        (folder / f"{name}.nbest").write_text("".join(keyed))
    loglin("ngram", "train", folder / "right", "--output", folder / "lm.bin")
    loglin(
        "lm",
        "train",
        folder / "right",
        "--valid",
        folder / "right",
        "--output",
        folder / "net",
        *SMALL.split(),
    )
    return folder


@pytest.fixture
def run(folder, loglin, monkeypatch, tmp_path):
    monkeypatch.chdir(folder)
    return lambda line, **how: loglin(*line.replace("OUT", str(tmp_path / "out")).split(), **how)


CAUSES = {
    "case": "upper case",
    "integers": "integer ids",
    "language": "same language",
    "ids": "utterance ids",
}
COMMANDS = [
    "ngram train {} --vocab words.txt --output OUT",
    "ngram train right right {} right --vocab words.txt --output OUT",
    f"lm train {{}} --valid right --vocab words.txt --output OUT {SMALL}",
    f"lm train right --valid {{}} --output OUT {SMALL}",
    f"lm train right --valid right --in-domain {{}} --output OUT {SMALL}",
    "lm train {} --valid right --initial net --output OUT",
    "lm perplexity {} --lm lm.bin",
    "lm perplexity {} --lm net --backoff lm.bin",
    "lm score {} --lm net",
    "lm perplexity right --lm net --lm lm.bin --tune {}",
    "lm select right --valid {} --output OUT",
    "lm select {} --valid right --vocab words.txt --output OUT",
]


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_names_the_cause(run, tmp_path, command):
    for name, cause in CAUSES.items():
        message = run(command.format(name), fails=True)
        assert message.startswith(f"Error: {name}: ")
        assert cause in message
        assert not (tmp_path / "out").exists()
    run(command.format("case") + " --no-check-vocabulary")


def test_hypotheses_and_a_prefix(run):
    for name in ("case", "integers", "language"):
        assert CAUSES[name] in run(f"lm nbest {name}.nbest --lm lm.bin", fails=True)
    assert "where keys are expected" in run("lm nbest right --lm lm.bin", fails=True)
    assert run("lm nbest integers.nbest --lm lm.bin --no-check-vocabulary").count("\n") == 150
    assert "upper case" in run("lm sample --lm lm.bin --prefix the", fails=True)


def test_the_hypotheses_of_an_utterance_may_repeat_its_rare_words(run, tmp_path):
    (tmp_path / "out").write_text("".join(f"u-{rank} TITIAN HOLBEIN TINTORET\n" for rank in range(200)))
    assert run("lm nbest OUT --lm lm.bin").count("\n") == 200


def test_one_model_of_a_mixture_may_be_narrow_but_not_in_another_case(run, tmp_path):
    (tmp_path / "digits").write_text("ONE TWO THREE\n")
    train_ngram([tmp_path / "digits"], tmp_path / "out.digits")
    run("lm perplexity right --lm lm.bin --lm OUT.digits")
    run("ngram train case --output OUT")
    assert "lower case" in run("lm perplexity right --lm lm.bin --lm OUT", fails=True)


def test_python_calls_check_too(folder):
    model = load_model(folder / "lm.bin")
    with pytest.raises(InputError, match="upper case"):
        evaluate.perplexity(model, folder / "case")
    assert evaluate.perplexity(model, folder / "case", check_vocabulary=False).unknown > 0


def test_capitals_do_not_pass_a_lower_case_list_but_may_be_words_of_a_mixed_one():
    counts = Counter(["The", "cat", "sat", "on", "the", "Baker"])
    lower = {"<UNK>", "!SIL", "the", "cat", "sat", "on", "baker"}
    with pytest.raises(InputError, match="lower case"):
        require_coverage("text", counts, lower)
    require_coverage("text", counts, lower | {"The", "London"})


@pytest.mark.parametrize(
    "text",
    ["TITIAN HOLBEIN TINTORET", "1984", "<unk> <UNK> <OOV> THE " * 99, "ROSE ROSE ROSE", "THE 1 2 3", ""],
)
def test_right_sentences_pass(text):
    require_coverage("text", Counter(text.split()), {"THE", "OF", "AND"})


def assert_right_text_passes(training, lines, vocabulary):
    """The whole text, and pieces of every length, by the vocabulary and by shortlists of every size."""
    ranked = [word for word, _ in Counter(training).most_common()]
    for words in (vocabulary, *(set(ranked[:size]) for size in (1, 3, 10, 30, 100, 1000))):
        for length in (1, 3, 10, 50, len(lines)):
            for start in range(0, len(lines), length):
                require_coverage("text", Counter(" ".join(lines[start : start + length]).split()), words)


def test_the_demo_corpus_passes(demo):
    with gzip.open(demo / "lm/train.txt.gz", "rt") as file:
        training = file.read(1 << 19).split()
    lines = (demo / "lm/dev.txt").read_text().splitlines()
    assert_right_text_passes(training, lines, set(read_word_list(demo / "lm/vocab.txt")))


@pytest.mark.parametrize("corpus", ["an4", "an4_chain", "libri"])
def test_real_corpora_pass(shared, corpus):
    root = shared / "corpora" / corpus
    paths = [*root.glob("data/*/text"), *root.glob("lm/dev.txt"), *root.glob("lm/train.txt*")]
    texts = [b"".join(islice(sentence_blocks(path), 1)).decode().splitlines()[:3000] for path in paths]
    training = " ".join(max(texts, key=len)).split()
    for lines in texts:
        assert_right_text_passes(training, lines, set(read_word_list(root / "data/lang/words.txt")))


def test_the_ids_of_a_data_directory_are_dropped(demo, tmp_path):
    text = demo / "data/dev/text"
    (tmp_path / "cut").write_text(
        "".join(line.split(" ", 1)[1] for line in text.read_text().splitlines(True))
    )
    (tmp_path / "link").symlink_to(text)
    models = set()
    for path in (text, tmp_path / "cut", tmp_path / "link"):
        train_ngram([path], tmp_path / "lm.arpa")
        models.add((tmp_path / "lm.arpa").read_text())
    assert len(models) == 1


def test_plain_text_in_a_data_directory_keeps_its_first_words(tmp_path):
    (tmp_path / "utt2spk").write_text("u1 s\nu2 s\n")
    (tmp_path / "text").write_text("A B\nC D\n")
    assert list(sentence_blocks(tmp_path / "text")) == [b"A B\nC D\n"]


@pytest.mark.parametrize(
    ("line", "are_ids"),
    [("utt{} A B", True), ("{} A B", True), ("u{} 7 8", True), ("w{}", False), ("1{} 7 8", False)],
)
def test_ids_elsewhere_are_refused(tmp_path, piped, line, are_ids):
    (tmp_path / "text").write_text("".join(f"{line.format(number)}\n" for number in range(30)))
    if are_ids:
        with pytest.raises(InputError, match="utterance ids"):
            train_ngram([piped(tmp_path / "text")], tmp_path / "lm.arpa")
    else:
        train_ngram([piped(tmp_path / "text")], tmp_path / "lm.arpa")


@pytest.mark.parametrize(
    ("listed", "oov", "option", "expected"),
    [
        ("<UNK>", None, "", "<UNK>"),
        ("<OOV>", None, "", "<OOV>"),
        ("<SPN>", "<SPN>", "", "<SPN>"),
        ("<UNK>", "ABSENT", "", "<UNK>"),
        ("<UNK>", None, "--unknown RARE", "RARE"),
        ("C", None, "", "<unk>"),
    ],
)
def test_the_unknown_word_is_the_word_list_s(loglin, tmp_path, monkeypatch, listed, oov, option, expected):
    monkeypatch.chdir(tmp_path)
    Path("text").write_text("A B X A\nB A Y\n")
    Path("words.txt").write_text(f"<eps> 0\n{listed} 1\nA 2\nB 3\n#0 4\n")
    if oov:
        Path("oov.txt").write_text(f"{oov}\n")
    loglin(*f"ngram train text --vocab words.txt --output lm.arpa {option}".split())
    assert ("B", expected, "A") in parse_arpa(Path("lm.arpa").read_text())
    assert load_model("lm.arpa").score("B Z A") == load_model("lm.arpa").score(f"B {expected} A") > -3
    loglin(*f"lm train text --valid text --vocab words.txt --output net {option} {SMALL}".split())
    assert load_model("net").unknown == expected


def test_the_unknown_word_of_a_mapped_text_is_the_network_s(loglin, tmp_path):
    (text := tmp_path / "text").write_text("A <OOV> B\n<OOV> <OOV>\n")
    loglin("lm", "train", text, "--valid", text, "--output", tmp_path / "net", *SMALL.split())
    assert load_model(tmp_path / "net").unknown == "<OOV>"


def test_a_hypothesis_may_spell_the_unknown_word_as_kaldi_does(run, tmp_path):
    (tmp_path / "out").write_text("u-1 <UNK>\nu-2 <unk>\n")
    first, second = run("lm nbest OUT --lm lm.bin").splitlines()
    assert first.split()[1] == second.split()[1]
