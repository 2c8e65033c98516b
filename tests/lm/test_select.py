import json

import pytest

from loglin.lm.evaluate import perplexity
from loglin.lm.select import SelectOptions, select_text
from tests.lm.helpers import random_text, trained, write_text


def fixed_lines(seed, reverse=False):
    """100 lines of 5 words. Reversing the ranks of the words makes another domain."""
    words = [int(word[1:]) for line in random_text(seed) for word in line][:500]
    words = [f"w{59 - word if reverse else word}" for word in words]
    return [words[start : start + 5] for start in range(0, 500, 5)]


@pytest.fixture
def files(tmp_path):
    chunks = [fixed_lines(seed, reverse=seed in (1, 4)) for seed in range(6)]
    text = write_text(tmp_path / "text", [line for chunk in chunks for line in chunk])
    return chunks, text, write_text(tmp_path / "dev", [*fixed_lines(9), ["unseen"]]), tmp_path / "chosen"


def test_drops_the_other_domain_and_puts_the_best_last(files):
    chunks, text, dev, output = files
    selection = select_text([text], dev, output, SelectOptions(chunks=6))
    assert sorted(selection.order) == [0, 2, 3, 5]
    kept = selection.perplexities[selection.order].tolist()
    assert kept == sorted(kept, reverse=True)
    assert output.read_text() == "".join(" ".join(line) + "\n" for n in selection.order for line in chunks[n])


def test_a_chunk_is_scored_by_its_bigram_over_the_whole_vocabulary(files, tmp_path):
    chunks, text, dev, output = files
    selection = select_text([text], dev, output, SelectOptions(chunks=6))
    model = trained(
        tmp_path / "lm.bin", chunks[1], [*text.read_text().split(), *dev.read_text().split()], order=2
    )
    assert selection.perplexities[1] == pytest.approx(perplexity(model, dev).perplexity, rel=0.02)


def test_the_command(files, loglin, tmp_path):
    pytest.importorskip("matplotlib")
    _, text, dev, output = files
    command = ["lm", "select", text, "--valid", dev, "--output", output]
    assert "leaves nothing" in loglin(*command, "--threshold", 1, fails=True)
    assert "must end in" in loglin(*command, "--plot", tmp_path / "plot.txt", fails=True)
    assert not output.exists()
    result = json.loads(loglin(*command, "--threshold", 1e9, "--plot", tmp_path / "plot.svg", "--json"))
    assert (result["chunks"], result["tokens_kept"]) == (10, 3600)
    assert sorted(output.read_text().splitlines()) == sorted(text.read_text().splitlines())
    assert "<svg" in (tmp_path / "plot.svg").read_text()
