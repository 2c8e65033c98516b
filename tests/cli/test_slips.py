"""A slip on the command line gets a message that says what to type."""

import shlex

import pytest

LATTICES = "exp/tri2b/decode_dev/lat.1.gz"
SLIPS = {
    "score data/dev/text exp/tri2b/graph exp/tri2b/decode_dev": "data/dev/text: is a file, where a directory",
    "score data/dev data/lang/words.txt exp/tri2b/decode_dev": "lang/words.txt: is a file, where a directory",
    f"score data/dev exp/tri2b/graph {LATTICES}": "lat.1.gz: is a file, where a directory",
    "lattice rescore exp/tri2b/decode_dev lm/dev.txt --words data/lang/words.txt --old-lm none"
    " --lm lm/first_pass.arpa.gz": "lm/dev.txt: is a file, where a directory",
    f"lattice best-path {LATTICES}": f"write ark:{LATTICES}",
    "lattice best-path lat.scp": "write scp:lat.scp",
    "lattice best-path ark:lat.*.gz": '"ark:gunzip -c lat.*.gz |"',
    f"lattice best-path 'ark:gunzip -c {LATTICES}'": "a specifier that ends in |",
    "lattice generate lm/dev.txt HCLG.fst ark:- ark:-": "of a Kaldi final.mdl",
    "lattice generate exp/tri2b/final.mdl exp/tri2b/graph/HCLG.fst ark:- ark:-": "graph/HCLG.fst.gz",
    "wer ark:data/dev/text ark:data/dev/text": "a plain file is needed here",
    "decode a b c d --nj 4": "Did you mean '--threads'",
    "decode a b c d --determinize=maybe": "neither true nor false",
    "lattice best-path ark:- --word-symbol-table=words.txt": "Did you mean '--words'",
}


@pytest.mark.parametrize("line", SLIPS)
def test_slip(line, loglin, demo, monkeypatch):
    monkeypatch.chdir(demo)
    assert SLIPS[line].replace("'", "") in loglin(*shlex.split(line), fails=True).replace("'", "")
