"""The tries that KenLM's build_binary wrote when `record.sh` ran it."""

from pathlib import Path

import numpy as np
import pytest

from loglin.errors import InputError
from loglin.lm.load import load_model

pytest.importorskip("kenlm")
FILES = Path(__file__).parent / "files"
SENTENCES = (FILES / "text.txt").read_text().splitlines()


@pytest.mark.parametrize(("name", "tolerance"), [("lm.trie", 1e-6), ("lm.quantised.trie", 0.3)])
def test_scores_as_its_arpa_file(name, tolerance):
    trie, arpa = load_model(FILES / name), load_model(FILES / "lm.arpa")
    assert sorted(trie.words) == sorted(arpa.words)
    found, expected = (np.concatenate(model.word_scores(SENTENCES)) for model in (trie, arpa))
    np.testing.assert_allclose(found, expected, atol=tolerance)


@pytest.mark.parametrize("name", ["lm.trie", "lm.quantised.trie"])
@pytest.mark.parametrize("byte", [b"\0", b"\xff"])
def test_a_damaged_stretch_is_an_error_or_harmless(tmp_path, name, byte):
    whole, refused = (FILES / name).read_bytes(), 0
    starts = range(128, whole.rindex(b"<unk>\0") - 64, 64)
    for start in starts:
        (path := tmp_path / f"{start}.trie").write_bytes(whole[:start] + 64 * byte + whole[start + 64 :])
        try:
            load_model(path).word_scores(SENTENCES)
        except InputError as error:
            refused += error.source == str(path)
    assert refused > 0.85 * len(starts)  # the rest have changed only weights, or the last order's words
