"""The right old model comes out, with the costs that it went in with."""

import gzip
import json
import math
import shutil
import sys
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import pytest

from loglin.errors import InputError
from loglin.kaldi.outputs import DECODING
from loglin.kaldi.record import RECORD_FILE, Record, read_record
from loglin.kaldi.symbols import read_symbols
from loglin.lattice.archive import read_lattices, write_lattices
from loglin.lattice.directory import rescore_directory
from loglin.lattice.old_model import choose_old_model
from loglin.lattice.paths import nbest
from loglin.lattice.rescore import RescoreOptions, Rescorer, load_models
from loglin.lm.load import load_model
from tests.lattice.helpers import all_paths, assert_same_paths, random_lattice, sentence
from tests.lattice.models import WORDS, HashedModel

FIRST, G, WORD_LIST = "exp/tri2b/decode_dev", "data/lang_test/G.fst", "data/lang/words.txt"


@pytest.fixture(scope="module")
def models(demo, loglin, tmp_path_factory):
    """The demo, with 60 lattices, a 4-gram, and `small`, which lacks every fourth word."""
    root = tmp_path_factory.mktemp("models")
    for name in ("data/lang", "data/lang_test"):
        shutil.copytree(demo / name, root / name)
    write_lattices(root / FIRST / "lat.1.gz", islice(read_lattices(demo / FIRST), 60))
    (root / FIRST / "num_jobs").write_text("1\n")
    vocabulary = (demo / "lm/vocab.txt").read_text().split()
    (root / "vocab").write_text("\n".join(word for index, word in enumerate(vocabulary) if index % 4))
    train = ("ngram", "train", demo / "lm/train.txt.gz", "--threads", 1, "--output")
    loglin(*train, root / "4gram.arpa")
    loglin(*train, root / "small.arpa", "--vocab", root / "vocab", "--order", 3)
    return root


@pytest.fixture
def rescore(models, loglin, tmp_path, monkeypatch):
    shutil.copytree(models, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)

    def run(source, output, old, new, *options, fails=False, record=True, words=WORD_LIST):
        arguments = ("--words", words, "--old-lm", old, "--lm", new, "--threads", 1, *options)
        message = loglin("lattice", "rescore", source, output, *arguments, fails=fails)
        assert (tmp_path / output.removeprefix("ark:")).exists() != fails
        if not (fails or record):
            (tmp_path / output / RECORD_FILE).unlink()
        return message

    return run


@pytest.fixture
def as_carpa(kaldi, tmp_path):
    def build(arpa, output):
        ids, lines = read_symbols(WORD_LIST).ids, (tmp_path / arpa).read_text().splitlines()
        rows = [line.split("\t") for line in lines]
        for row in rows:
            row[1:2] = [" ".join(str(ids[word]) for word in gram.split()) for gram in row[1:2]]
        (tmp_path / "ids").write_text("".join("\t".join(row) + "\n" for row in rows))
        marks = f"--bos-symbol={ids['<s>']} --eos-symbol={ids['</s>']} --unk-symbol={ids['<unk>']}"
        kaldi(f"arpa-to-const-arpa {marks} ids {output}", tmp_path)

    return build


def assert_same_costs(found, expected, tolerance=2e-3):
    for (_, ours), (_, theirs) in zip(read_lattices(found), read_lattices(expected), strict=True):
        costs = [
            [path.graph + 0.1 * path.acoustic for path in nbest(each, 50, 0.1)] for each in (ours, theirs)
        ]
        np.testing.assert_allclose(*costs, atol=tolerance, rtol=0)


@pytest.mark.parametrize("record", [True, False])
def test_rescoring_twice_with_one_old_model_is_refused(rescore, record):
    rescore(FIRST, "once", G, "4gram.arpa", record=record)
    for source, output in (("once", "twice"), ("ark:gunzip -c once/lat.*.gz|", "ark:twice.ark")):
        message = rescore(source, output, G, "4gram.arpa", fails=True)
        assert G in message and "4gram.arpa" in message and "--no-check-old-lm" in message
        assert (RECORD_FILE in message) == record
    rescore("once", "right", "4gram.arpa", "small.arpa")
    rescore("once", "forced", G, "4gram.arpa", "--no-check-old-lm")
    assert read_record("forced").language_models is None


def test_swapped_models_and_none_are_refused(rescore):
    assert "swapped" in rescore(FIRST, "out", "4gram.arpa", G, fails=True)
    assert "--old-lm none is not what" in rescore(FIRST, "out", "none", "4gram.arpa", fails=True)


def test_the_record_alone_refuses_none(rescore, tmp_path):
    write_lattices(tmp_path / "few/lat.1.gz", islice(read_lattices(FIRST), 1))
    (tmp_path / "few/num_jobs").write_text("1\n")
    Record().write(tmp_path / "few", DECODING.name, DECODING.key_file)
    assert "first-pass" in rescore("few", "out", "none", "4gram.arpa", fails=True)


def test_the_record_knows_a_model_in_any_format_and_a_mixture_as_none(rescore, loglin, demo, tmp_path):
    rescore(FIRST, "once", G, "4gram.arpa")
    loglin("ngram", "train", demo / "lm/train.txt.gz", "--threads", 1, "--output", "4gram.bin")
    rescore("once", "mixed", "4gram.bin", "4gram.bin", "--lm", "small.arpa")
    assert "mixed with small.arpa" in rescore("mixed", "out", "4gram.bin", G, fails=True)
    values = json.loads((tmp_path / "once" / RECORD_FILE).read_text())
    values["language_models"][0]["costs"] = 3
    (tmp_path / "once" / RECORD_FILE).write_text(json.dumps(values))
    assert "damaged" in rescore("once", "out", "4gram.bin", G, fails=True)


def test_the_record_carries_the_words_the_scale_and_the_frame_rate(rescore, tmp_path):
    Record(tree="t", frame_shift=0.03, acoustic_scale=1.0).write(tmp_path / FIRST, DECODING.name, "lat.1.gz")
    (tmp_path / "exp/tri2b/frame_subsampling_factor").write_text("3\n")
    rescore(FIRST, "once", G, "4gram.arpa")
    record = read_record("once")
    assert (record.tree, record.frame_shift, record.acoustic_scale) == ("t", 0.03, 1.0)
    assert (tmp_path / "once/frame_subsampling_factor").read_text() == "3\n"
    words = read_symbols(WORD_LIST).words
    words[20], words[21] = words[21], words[20]
    (tmp_path / "other.txt").write_text("".join(f"{word} {index}\n" for index, word in enumerate(words)))
    assert "--no-check-words" in rescore("once", "out", "4gram.arpa", G, words="other.txt", fails=True)


def test_an_interpolation_needs_only_its_part_of_the_old_model(rescore):
    rescore(FIRST, "half", G, "4gram.arpa", "--lm-scale", 0.5)
    rescore("half", "whole", G, "4gram.arpa", "--lm-scale", 0.5)
    rescore(FIRST, "direct", G, "4gram.arpa")
    assert_same_costs("whole", "direct")
    rescore("whole", "more", G, "4gram.arpa", "--lm-scale", 0.5, fails=True)
    rescore("half", "more", G, "4gram.arpa", fails=True)


@pytest.mark.parametrize("record", [True, False])
@pytest.mark.parametrize("name", ["4gram.arpa", "small.arpa", "small.carpa"])
def test_there_and_back_changes_no_cost(rescore, request, name, record):
    if name.endswith("carpa"):
        request.getfixturevalue("as_carpa")("small.arpa", name)
    rescore(FIRST, "there", G, name, record=record)
    rescore("there", "back", name, G)
    assert_same_costs("back", FIRST)


def test_the_record_remembers_a_given_share(rescore):
    rescore(FIRST, "there", G, "small.arpa", "--unknown-share", 0.001)
    rescore("there", "back", "small.arpa", G)
    assert_same_costs("back", FIRST)


@pytest.mark.parametrize("record", [True, False])
def test_a_model_on_the_way_leaves_no_trace(rescore, record):
    rescore(FIRST, "there", G, "small.arpa", record=record)
    rescore("there", "further", "small.arpa", "4gram.arpa")
    rescore(FIRST, "direct", G, "4gram.arpa")
    assert_same_costs("further", "direct")


@pytest.mark.parametrize("seed", range(4))
def test_there_and_back_with_one_lattice(seed):
    lattice, first, small = random_lattice(seed), HashedModel(1, 1, 2, "abcde"), HashedModel(2, 2, 3, "ab")
    back = Rescorer(WORDS, small, [first]).rescore(Rescorer(WORDS, first, [small]).rescore(lattice))
    assert_same_paths(all_paths(back), all_paths(lattice))


def test_what_kaldi_charged_for_a_const_arpa_comes_out(rescore, as_carpa, kaldi, tmp_path):
    as_carpa("small.arpa", "G.carpa")
    shutil.copytree(FIRST, "kaldi")
    kaldi(
        f"lattice-lmrescore --lm-scale=-1 'ark:gunzip -c {FIRST}/lat.1.gz|' "
        f"'fstproject --project_type=output {G}|' ark:- "
        "| lattice-lmrescore-const-arpa ark:- G.carpa 'ark:|gzip -c >kaldi/lat.1.gz'",
        tmp_path,
    )
    rescore("kaldi", "back", "G.carpa", G)
    assert_same_costs("back", FIRST, 0.02)
    symbols = read_symbols(WORD_LIST)
    rescore(FIRST, "ours", G, "G.carpa")
    for directory, held in ((FIRST, G), ("kaldi", "G.carpa"), ("ours", "G.carpa")):
        assert choose_old_model(directory, symbols, [G, "G.carpa"]) == held
        assert choose_old_model(directory, symbols, ["G.carpa", G]) == held


@pytest.mark.parametrize("name", ["closed.arpa", "closed.carpa"])
def test_a_closed_vocabulary_loses_the_paths_with_other_words(rescore, request, tmp_path, name):
    unigrams = [f"-2.5\t{word}" for word in read_symbols(WORD_LIST).words if word[0] not in "<#"]
    lacked = read_symbols(WORD_LIST).words[rival_word()]
    unigrams = [line for line in unigrams if line.split()[1] != lacked] + ["-99\t<s>\t-0.1", "-1\t</s>"]
    bigram = f"-1\t<s> {unigrams[0].split()[1]}"
    lines = ["\\data\\", f"ngram 1={len(unigrams)}", "ngram 2=1", "", "\\1-grams:", *unigrams]
    (tmp_path / "closed.arpa").write_text("\n".join([*lines, "", "\\2-grams:", bigram, "", "\\end\\", ""]))
    if name.endswith("carpa"):
        request.getfixturevalue("as_carpa")("closed.arpa", name)
    rescore(FIRST, "there", G, name, record=False)
    assert all(rival_word() not in nbest(each, 1, 0.1)[0].words for _, each in read_lattices("there"))
    rescore("there", "back", name, G)
    assert_same_costs("back", FIRST)
    message = rescore(FIRST, "out", name, G, "--no-check-old-lm", fails=True)
    assert f"no probability to the word {lacked!r}" in message

    write_lattices(tmp_path / "one", [("utt7", sentence(rival_word()))])
    message = rescore("ark:one", "ark:out", "none", name, fails=True)
    assert all(part in message for part in (repr(lacked), "utt7", "no unknown word"))


def rival_word():
    """On a best path, and in no lattice on every path."""
    lattices = [each for _, each in read_lattices(FIRST)]
    firm = {w for each in lattices for w in set.intersection(*(set(p.words) for p in nbest(each, 10, 0.1)))}
    return int(min({word for each in lattices for word in nbest(each, 1, 0.1)[0].words} - firm))


def test_the_reported_closed_vocabulary(shared, loglin, monkeypatch):
    monkeypatch.chdir(shared / "fixtures/reports/closed-vocabulary")
    line = "lattice rescore ark:lat.txt ark,t:- --words words.txt --old-lm none --lm new.arpa"
    message = loglin(*line.split(), fails=True)
    assert all(part in message for part in ("kite", "utt7", "no unknown word"))


@pytest.mark.parametrize("output", [FIRST, "exp/other", "exp/ali"])
def test_kaldis_directories_are_not_replaced(rescore, loglin, demo, tmp_path, output):
    shutil.copytree(FIRST, "exp/other")
    shutil.copytree(demo / "exp/tri2b_ali_dev", "exp/ali")
    before = {path: path.read_bytes() for path in (tmp_path / output).iterdir()}
    options = ("--words", WORD_LIST, "--old-lm", G, "--lm", "4gram.arpa")
    assert "--overwrite" in loglin("lattice", "rescore", FIRST, output, *options, fails=True)
    assert {path: path.read_bytes() for path in (tmp_path / output).iterdir()} == before


@pytest.mark.parametrize(
    ("rspec", "wspec"),
    [
        ("ark:L.gz", "ark:|gzip -c >L.gz"),
        ("ark:gunzip -c L*.gz|", "ark:L.gz"),
        ("ark:L.gz", "ark:4gram.arpa"),
    ],
)
def test_an_input_is_not_replaced(rescore, loglin, tmp_path, rspec, wspec):
    shutil.copy(f"{FIRST}/lat.1.gz", "L.gz")
    options = ("--words", WORD_LIST, "--old-lm", G, "--lm", "4gram.arpa")
    assert "input too" in loglin("lattice", "rescore", rspec, wspec, *options, fails=True)
    assert len(list(read_lattices("ark:L.gz"))) == 60


def with_a_richer_lexicon(lattices, seed):
    """Adds costs as wide as those of pronunciation and silence probabilities, and an insertion penalty."""
    random = np.random.default_rng(seed)
    by_word = random.exponential(0.5, 1 << 16) * (random.random(1 << 16) < 0.7)
    for key, each in lattices:
        extra = (by_word[each.word] + random.exponential(0.4, each.num_arcs)) * (each.word != 0)
        yield key, replace(each, graph=each.graph + extra)


REAL = [
    *(("libri", f"exp/tri2b/decode_{name}", G, "lm/tg_pruned.arpa.gz") for name in ("dev", "test")),
    *(
        ("an4", f"exp/{name}/decode_test", "data/lang/G.fst", "../an4_chain/lm/tg.arpa.gz")
        for name in ("tri1", "tri2b", "tri3b")
    ),
    *(("an4_chain", f"decode_{name}", "data/lang/G.fst", "data/lang_tg/G.carpa") for name in ("test", "raw")),
    ("an4_chain", "decode_tg", "data/lang_tg/G.carpa", "data/lang/G.fst"),
]


@pytest.mark.parametrize(("corpus", "decode", "held", "other"), REAL)
def test_real_lattices(shared, monkeypatch, corpus, decode, held, other):
    monkeypatch.chdir(shared / "corpora" / corpus)
    symbols, lattices = read_symbols(WORD_LIST), list(read_lattices(decode))
    old, new = load_models(symbols, held, [other])
    right = Rescorer(symbols.words, old, new)
    for size in (8, 20, 60):
        for start in range(0, len(lattices), max(size, len(lattices) // 6)):
            right.for_lattices(lattices[start : start + size])
            right.for_lattices(with_a_richer_lexicon(lattices[start : start + size], start))
    with pytest.raises(InputError, match="none is not what"):
        Rescorer(symbols.words, None, [old]).for_lattices(lattices)
    if corpus != "libri":  # whose two files are one model
        assert choose_old_model(decode, symbols, [other, held]) == held
        with pytest.raises(InputError, match="swapped"):
            Rescorer(symbols.words, new[0], [old]).for_lattices(lattices)


def test_lattices_without_a_model_pass_as_none(models):
    symbols = read_symbols(models / WORD_LIST)
    old, new = load_models(symbols, models / G, [models / "4gram.arpa"])
    expansions = Rescorer(symbols.words, old, [old]).expand_all(read_lattices(models / FIRST))
    bare = [(key, replace(e.lattice, graph=e.lattice.graph + e.scores[-1])) for key, e in expansions]
    for lattices in (bare, *(list(with_a_richer_lexicon(bare, seed)) for seed in range(5))):
        Rescorer(symbols.words, None, new).for_lattices(lattices)
    with pytest.raises(InputError, match="seem to hold none"):
        Rescorer(symbols.words, old, new).for_lattices(bare)


def test_the_search_takes_the_scale_of_chain_lattices(chain, models):
    symbols = read_symbols(models / WORD_LIST)
    old, new = load_models(symbols, models / G, [models / "4gram.arpa"])

    def best(name, scale, **options):
        rescorer = Rescorer(symbols.words, old, new, RescoreOptions(search="pruned", **options))
        return [
            nbest(each, 1, scale)[0].words.tolist()
            for _, each in rescorer.rescore_all(read_lattices(chain / name))
        ]

    for name, scale in (("decode_raw", 1.0), ("decode_dev", 0.1)):
        assert best(name, scale) == best(name, scale, beam=math.inf)
    assert best("decode_raw", 1.0) != best("decode_raw", 1.0, acoustic_scale=0.08)


def test_kaldis_models_score_text_with_the_words_beside_them(demo, tmp_path):
    text = [*(demo / "lm/dev.txt").read_text().splitlines()[:50], "the no-such-word"]
    grammar, arpa = load_model(demo / G), load_model(demo / "lm/first_pass.arpa.gz")
    np.testing.assert_allclose(
        *(np.concatenate(each.word_scores(text)) for each in (grammar, arpa)), atol=1e-4
    )
    with pytest.raises(InputError, match=r"words\.txt beside it"):
        load_model(shutil.copy(demo / G, tmp_path))


def test_models_that_cannot_be_read_are_named(demo, tmp_path):
    (tmp_path / "final.raw").write_bytes(b"\0B<Nnet3> \n")
    (tmp_path / "word_embedding.final.mat").touch()
    shutil.copy(demo / WORD_LIST, tmp_path)
    fst = (demo / G).read_bytes()
    kind = fst[4 : 8 + fst[4]]
    (tmp_path / "Gr.fst").write_bytes(gzip.compress(fst.replace(kind, b"\5\0\0\0ngram", 1)))
    for name, advice in (
        (".", "lmrescore_pruned"),
        ("final.raw", "lmrescore_pruned"),
        ("Gr.fst", "ngram type.*fstconvert"),
    ):
        with pytest.raises(InputError, match=advice):
            load_model(tmp_path / name)


def test_a_pipe_that_changes_the_lattices_is_judged_by_their_paths(rescore):
    Record().write(Path(FIRST), DECODING.name, DECODING.key_file)
    there = f"{sys.executable} -m loglin -q lattice rescore ark:{FIRST}/lat.1.gz ark:- --threads 1"
    there += f" --words {WORD_LIST}"
    rescore(f"ark:{there} --old-lm {G} --lm 4gram.arpa|", "ark:out", "4gram.arpa", G)
    rescore(FIRST, "once", G, "small.arpa")
    rescore(f"ark:{there.replace(FIRST, 'once')} --old-lm small.arpa --lm {G}|", "ark:out2", G, "4gram.arpa")


def test_the_record_keeps_the_vocabulary_of_the_first_pass(tmp_path):
    first, larger = HashedModel(1, 1, 2, "abcd"), HashedModel(2, 2, 3)
    lattice = sentence(1, WORDS.index("<unk>"), 2)
    write_lattices(tmp_path / "first/lat.1.gz", [("u", lattice)])
    (tmp_path / "first/num_jobs").write_text("1\n")
    rescore_directory(Rescorer(WORDS, first, [larger]), tmp_path / "first", tmp_path / "there")
    rescore_directory(Rescorer(WORDS, larger, [first]), tmp_path / "there", tmp_path / "back")
    ((_, back),) = read_lattices(tmp_path / "back")
    assert_same_paths(all_paths(back), all_paths(lattice))


def test_tuning_refuses_before_it_writes(rescore, loglin, demo):
    rescore(FIRST, "once", G, "4gram.arpa", record=False)
    options = (
        "--words",
        WORD_LIST,
        "--old-lm",
        G,
        "--lm",
        "4gram.arpa",
        "--lm",
        "small.arpa",
        "--output",
        "out",
    )
    dev = demo / "data/dev"
    assert "rescored already" in loglin("lattice", "tune", dev, FIRST, dev, "once", *options, fails=True)
    shutil.copytree(FIRST, "out/test")
    assert "--overwrite" in loglin("lattice", "tune", dev, FIRST, dev, FIRST, *options, fails=True)
    assert not Path("out/dev").exists()


def test_tuning_chain_lattices_needs_no_option(chain, models, loglin):
    options = ("--words", models / WORD_LIST, "--old-lm", models / G, "--lm", models / "4gram.arpa")
    raw, scaled = (
        json.loads(
            loglin("lattice", "tune", chain / "data", chain / name, *options, "--search", "pruned", "--json")
        )
        for name in ("decode_raw", "decode_dev")
    )
    assert raw["dev_errors"] == scaled["dev_errors"]
    assert raw["lm_weight"] == pytest.approx(scaled["lm_weight"] / 10, rel=0.25)
