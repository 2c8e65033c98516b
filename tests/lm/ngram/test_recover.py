"""The n-grams found in a binary's hashes, against those of its ARPA file."""

from pathlib import Path

import numpy as np
import pytest

from loglin.errors import InputError
from loglin.lm.ngram.recover import read_tables

RECORDED = Path(__file__).parents[2] / "recorded/files"


def listed(path):
    tables = read_tables(path)
    return {
        tuple(tables.words[word] for word in words): (abs(score), backoff)
        for parts in tables.parts
        for part in parts
        for words, score, backoff in zip(*(column.tolist() for column in part()), strict=True)
    }


@pytest.mark.parametrize("options", [("--order", 1), ("--order", 5), ("--order", 3, "--prune", "0,1,2")])
def test_our_binary(options, loglin, demo, tmp_path):
    loglin("ngram", "train", demo / "lm/dev.txt", *options, "--output", tmp_path / "lm.arpa")
    loglin("ngram", "compile", tmp_path / "lm.arpa", "--output", tmp_path / "lm.bin")
    assert listed(tmp_path / "lm.bin") == listed(tmp_path / "lm.arpa")


def test_kenlms_binary(kaldi, tmp_path):
    kaldi(f"build_binary {RECORDED}/lm.arpa lm.bin", tmp_path)
    assert listed(tmp_path / "lm.bin") == listed(RECORDED / "lm.arpa")


def test_a_trie_or_a_false_key_is_refused(loglin, tmp_path):
    with pytest.raises(InputError, match="give the ARPA file"):
        read_tables(RECORDED / "lm.trie")
    loglin("ngram", "compile", RECORDED / "lm.arpa", "--output", path := tmp_path / "lm.bin")
    data = np.fromfile(path, np.uint8)
    data[data.tobytes().rindex(b"<unk>\0") - 12] ^= 1  # in the last slot's key
    data.tofile(path)
    with pytest.raises(InputError, match="have no prefix"):
        read_tables(path)
