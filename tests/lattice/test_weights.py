import json
import math

import numpy as np
import pytest


def unigrams(path, **probabilities):
    entries = {"<s>": 1e-99, "</s>": 0.2, "<unk>": probabilities.pop("unk"), **probabilities}
    lines = "".join(f"{math.log10(p)}\t{word}\t0\n" for word, p in entries.items())
    bigram = f"{math.log10(0.2)}\t<unk> </s>\n"
    header = f"\\data\\\nngram 1={len(entries)}\nngram 2=1\n"
    path.write_text(f"{header}\n\\1-grams:\n{lines}\n\\2-grams:\n{bigram}\n\\end\\\n")
    return path


@pytest.mark.parametrize(("options", "share"), [([], 1 / 2), (["--unknown-share", 0.3], 0.3)])
def test_the_unknown_word_is_shared_over_the_lattices_words(loglin, tmp_path, options, share):
    """The large model's x, y and z are in no lattice, so the small one shares with b alone."""
    small = unigrams(tmp_path / "small.arpa", a=0.5, unk=0.3)
    large = unigrams(tmp_path / "large.arpa", a=0.2, b=0.4, x=0.05, y=0.05, z=0.05, unk=0.05)
    (words := tmp_path / "words.txt").write_text("<eps> 0\na 1\nb 2\n")
    (text := tmp_path / "text").write_text("a a x b\nb a a\n")
    models = ["--words", words, "--old-lm", "none", "--lm", small, "--lm", large]
    found = json.loads(loglin("lattice", "weights", text, *models, *options, "--json"))["weights"]

    grid = np.linspace(0, 1, 1001)
    likelihood = (grid * 0.5 + (1 - grid) * 0.2) ** 4 * (grid * 0.3 * share + (1 - grid) * 0.4) ** 2
    assert found[0] == pytest.approx(grid[likelihood.argmax()], abs=0.01)

    text.write_text("A B\n")
    assert "no word" in loglin("lattice", "weights", text, *models, fails=True)
