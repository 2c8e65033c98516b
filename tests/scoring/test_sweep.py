import gzip
import json
import shutil

import pytest

from loglin.kaldi.symbols import SymbolTable
from loglin.lattice.archive import write_lattices
from loglin.lattice.lattice import FINAL, Lattice
from loglin.scoring import sweep
from loglin.scoring.sweep import Setting, SweepOptions, sweep_directory, sweep_lattices
from loglin.scoring.wer import score
from tests.lattice.helpers import all_paths, lattice_of, random_lattice

WORDS = ["<eps>", "a", "b", "c", "<OOV>"]
KALDI_RANGE = ("--min-lmwt", 7, "--max-lmwt", 17)


@pytest.mark.parametrize("cells", [sweep.SWEEP_CELLS, 40])
def test_every_setting_gives_the_cheapest_path(monkeypatch, cells):
    monkeypatch.setattr(sweep, "SWEEP_CELLS", cells)
    lattices = {f"u{seed}": random_lattice(seed) for seed in range(12)}
    options = SweepOptions(2, 20, (-1.0, 0.0, 2.0), threads=2)
    swept = sweep_lattices(lattices.items(), dict.fromkeys(lattices, "ab"), SymbolTable(WORDS, {}), options)
    assert len(swept) == 57
    for key, lattice in lattices.items():
        paths = all_paths(lattice)
        for (weight, penalty), scores in swept.items():
            best = min(paths, key=lambda path: path[2] + path[3] / weight + penalty * len(path[0]))
            assert scores.hypotheses[key] == [WORDS[word] for word in best[0]]


def swept_words(arcs, **options):
    lattices = [("u", lattice_of(arcs))]
    swept = sweep_lattices(lattices, {"u": "a"}, SymbolTable(WORDS, {}), SweepOptions(9, 9, (0,), **options))
    return swept[9, 0].hypotheses["u"]


def test_of_equal_arcs_the_first_wins_as_in_kaldi():
    assert swept_words([(0, 1, 2, 1, 1, ()), (0, 1, 1, 1, 1, ()), (1, FINAL, 0, 0, 0, ())]) == ["b"]


def test_mbr_adds_up_the_paths_inside_its_beam():
    arcs = [(0, 1, 1, 0, 0, ()), (0, 1, 2, 0.5, 0, ()), (0, 1, 2, 0.6, 0, ()), (1, FINAL, 0, 0, 0, ())]
    assert swept_words(arcs, decode_mbr=True) == ["b"]
    assert swept_words(arcs) == swept_words(arcs, decode_mbr=True, beam=0.55) == ["a"]


def choice(crossing):
    """Says `a <OOV>` above this LM weight, and `b <OOV>` below it."""
    return lattice_of(
        [(0, 1, 1, 0, crossing, ()), (0, 1, 2, 1, 0, ()), (1, 2, 4, 0, 0, ()), (2, FINAL, 0, 0, 0, ())]
    )


@pytest.fixture
def egs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "text").write_text("u1 a\nu2 b\n")
    (tmp_path / "utt2spk").write_text("u1 s\nu2 s\n")
    (tmp_path / "words.txt").write_text("".join(f"{word} {i}\n" for i, word in enumerate(WORDS)))
    write_lattices("ark:dev/lat.1.gz", [("u1", choice(9.5)), ("u2", choice(12.5))])
    write_lattices("ark:test/lat.1.gz", [("u1", choice(14.5)), ("u2", choice(16.5))])
    return tmp_path


def test_kaldis_files_are_written(loglin, egs):
    line = "%WER 0.00 [ 0 / 2, 0 ins, 0 del, 0 sub ] dev/wer_10_0.0\n"
    assert loglin("score", ".", ".", "dev") == line
    expected = {
        "wer_7_0.5": "%WER 50.00 [ 1 / 2, 0 ins, 0 del, 1 sub ]\n%SER 50.00 [ 1 / 2 ]\n"
        "Scored 2 sentences, 0 not present in hyp.\n",
        "scoring_kaldi/best_wer": line,
        "scoring_kaldi/test_filt.txt": "u1 a\nu2 b\n",
        "scoring_kaldi/penalty_1.0/13.txt": "u1 a\nu2 a\n",
        "scoring_kaldi/wer_details/lmwt": "10\n",
        "scoring_kaldi/wer_details/wip": "0.0\n",
        "scoring_kaldi/wer_details/ops": "correct       a    a    1\ncorrect       b    b    1\n",
    }
    assert {name: (egs / "dev" / name).read_text() for name in expected} == expected


def test_the_setting_is_chosen_on_dev(loglin, egs):
    assert "has not been scored" in loglin("score", ".", ".", "test", "--tuned-on", "dev", fails=True)
    loglin("score", ".", ".", "dev")
    result = json.loads(loglin("score", ".", ".", "test", "--tuned-on", "dev", "--json"))
    assert (result["wer"], result["lm_weight"]) == (50, 10)
    assert sweep_directory(".", ".", "test").best() == Setting(15, 0.0)
    assert "test/wer_10_0.0" in loglin("score", ".", ".", "test", "--tuned-on", "dev", "--min-lmwt", 11)


def test_held_out_speakers_never_choose_their_own_setting(loglin, egs):
    assert "at least two" in loglin("score", ".", ".", "dev", "--hold-out-speakers", fails=True)
    (egs / "utt2spk").unlink()
    (egs / "utt2spk.gz").write_bytes(gzip.compress(b"u1 s\nu2 t\n"))
    result = json.loads(loglin("score", ".", ".", "dev", "--hold-out-speakers", "--json"))
    assert (result["wer"], result["speaker_settings"]) == (50, {"s": [4, 0], "t": [10, 0]})
    assert (egs / result["hypotheses"]).read_text() == "u1 b\nu2 b\n"


@pytest.mark.parametrize(
    ("name", "choice"),
    [("test", ["--tuned-on", "dev"]), ("dev", ["--hold-out-speakers"])],
)
def test_wer_takes_the_hypotheses_that_a_directorys_score_reported(loglin, egs, name, choice):
    (egs / "utt2spk").write_text("u1 s\nu2 t\n")
    assert "has not been scored" in loglin("wer", "text", name, fails=True)
    loglin("score", ".", ".", "dev")
    for options, wer in (choice, 50), ([], 0):
        loglin("score", ".", ".", name, *options)
        assert json.loads(loglin("wer", "text", name, "--json"))["wer"] == wer


def test_a_best_weight_at_the_edge_is_flagged(egs, caplog):
    sweep_directory(".", ".", "dev").best()
    assert "LM weight" not in caplog.text
    (egs / "text").write_text("u1 a\nu2 c\n")
    sweep_directory(".", ".", "dev", SweepOptions(max_lmwt=10)).best()
    assert "`max_lmwt`" in caplog.text


def test_a_lang_directory_names_its_unknown_word(loglin, egs):
    assert "2 ins" in loglin("score", ".", ".", "dev", "--keep-unknown")
    (egs / "oov.txt").write_text("c\n")
    assert "2 ins" in loglin("score", ".", ".", "dev")


def test_an_empty_lattice_is_not_forgiven(loglin, egs, caplog):
    write_lattices("ark:dev/lat.1.gz", [("u1", choice(0)), ("u2", Lattice.empty())])
    assert "[ 1 / 2, 0 ins, 1 del, 0 sub ] [PARTIAL]" in loglin("score", ".", ".", "dev")
    assert "deletions: u2" in caplog.text


def test_scoring_again_keeps_other_files(loglin, egs):
    loglin("score", ".", ".", "dev")
    (egs / "dev/scoring_kaldi/best_cer").write_text("kept")
    loglin("score", ".", ".", "dev", *KALDI_RANGE)
    assert (egs / "dev/scoring_kaldi/best_cer").read_text() == "kept"


def test_an_earlier_sweeps_figures_go(loglin, egs):
    loglin("score", ".", ".", "dev", "--word-ins-penalty", "0,-2")
    for name in "wer_9", "wer_9_notes", "scoring_kaldi/held_out.txt":
        (egs / "dev" / name).write_text("%WER 0.00\n")
    loglin("score", ".", ".", "dev", "--min-lmwt", 7, "--max-lmwt", 7, "--word-ins-penalty", 0)
    assert {path.name for path in egs.glob("dev/wer_*")} == {"wer_7_0.0", "wer_9_notes"}
    assert {path.name for path in egs.glob("dev/**/*.txt")} == {"7.txt", "test_filt.txt"}


@pytest.mark.parametrize(("crossing", "best"), [(0.75, 0.8), (0.095, 0.1), (2.45, 2.5), (55, 60), (125, 130)])
@pytest.mark.parametrize("as_stream", [False, True])
def test_the_sweep_widens_until_its_best_weight_is_inside(crossing, best, as_stream):
    """Each lattice is right on its own side of a weight, so errors fall towards `best` from both sides."""
    lattices = {f"a{k}": choice(crossing / 1.5**k) for k in range(12)}
    lattices |= {f"b{k}": choice(best * 1.01 * 1.5**k) for k in range(12)}
    references, given = {key: key[0] for key in lattices}, lattices.items()
    swept = sweep_lattices(iter(given) if as_stream else given, references, SymbolTable(WORDS, {}))
    weights = [setting.lm_weight for setting in swept]
    assert min(weights) < swept.best().lm_weight == best < max(weights)
    assert swept[0.001, 7].total.substitutions >= 11  # outside the sweep


def test_given_bounds_hold_and_may_be_fractions(egs):
    def weights(*bounds):
        return [weight for weight, _ in sweep_directory(".", ".", "test", SweepOptions(*bounds, (0,)))]

    assert weights(1, 3) == [1, 2, 3]
    assert weights(0.75, 1.1) == [0.75, 0.8, 0.9, 1, 1.1]


def test_a_chain_systems_unscaled_lattices_score_as_its_recipes_do(loglin, chain, tmp_path):
    chain = shutil.copytree(chain, tmp_path / "chain")
    command = "score", chain / "data", chain / "graph"
    raw, usual = (
        json.loads(loglin(*command, chain / name, "--json")) for name in ("decode_raw", "decode_dev")
    )
    assert (raw["wer"], raw["lm_weight"]) == (usual["wer"], usual["lm_weight"] / 10)
    for weight, *line in map(str.split, (chain / "kaldi_wer.txt").read_text().splitlines()):
        assert (chain / f"decode_raw/wer_{int(weight) / 10:g}_0.0").read_text().split()[:2] == line[:2]
    other = shutil.copytree(chain / "decode_raw", tmp_path / "other")
    assert (
        json.loads(loglin(*command, other, "--tuned-on", chain / "decode_raw", "--json"))["wer"] == raw["wer"]
    )
    refusal = loglin(*command, other, "--tuned-on", chain / "decode_dev", fails=True)
    assert "no LM weight suits both" in refusal


def test_the_real_chain_system_gives_kaldis_figure(shared):
    root = shared / "corpora/an4_chain"
    swept = sweep_directory(root / "data/test", root / "graph", root / "decode_raw")
    assert round(swept[swept.best()].total.wer, 2) == 7.76


@pytest.mark.parametrize("place", [5, 150, 280])
def test_a_word_list_that_is_off_by_one_is_refused(loglin, demo, tmp_path, place):
    decode = shutil.copytree(demo / "exp/tri2b/decode_dev", tmp_path / "decode")
    words = (demo / "exp/tri2b/graph/words.txt").read_text().split()[::2]
    words = [word for word in words if word != "#0"]
    words.insert(place, "ADDED")
    (tmp_path / "words.txt").write_text("".join(f"{word} {i}\n" for i, word in enumerate(words)))
    assert "--no-check-words" in loglin("score", demo / "data/dev", tmp_path, decode, fails=True)
    assert "%WER" in loglin("score", demo / "data/dev", tmp_path, decode, "--no-check-words")


def test_no_check_fires_on_real_lattices_even_at_a_bad_weight(shared):
    directories = sorted(path.parent for path in shared.glob("corpora/**/lat.1.gz"))
    assert len(directories) >= 8
    for directory in directories:
        root = shared / "corpora" / directory.relative_to(shared / "corpora").parts[0]
        data = root / "data" / ("dev" if directory.name == "decode_dev" else "test")
        for weight in 0.1, 15:
            options = SweepOptions(weight, weight, (0,), threads=1)
            scores = sweep_directory(data, root / "data/lang", directory, options)[weight, 0]
            assert score(scores.references, scores.hypotheses).total == scores.total


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda egs: (egs / "words.txt").write_text("<eps> 0\na 1\n"), "utterance u1: word id"),
        (
            lambda egs: shutil.copy(egs / "dev/lat.1.gz", egs / "dev/lat.2.gz"),
            "utterance u1: has two lattices",
        ),
        (lambda egs: (egs / "dev/num_jobs").write_text("2\n"), "lat.2.gz: is missing"),
        (lambda egs: (path := egs / "dev/lat.1.gz").write_bytes(path.read_bytes()[:-20]), "cut short"),
    ],
)
def test_bad_input_writes_nothing(loglin, egs, damage, message):
    damage(egs)
    before = set((egs / "dev").iterdir())
    assert message in loglin("score", ".", ".", "dev", fails=True)
    assert set((egs / "dev").iterdir()) == before


@pytest.mark.parametrize(
    ("corpus", "system", "part", "setting", "errors"),
    [
        ("an4", "tri1", "test", (15, 1.0), 77),
        ("an4", "tri2b", "test", (16, 1.0), 95),
        ("an4", "tri3b", "test", (17, 1.0), 47),
        ("libri", "tri2b", "dev", (17, 0.0), 1559),
    ],
)
def test_kaldis_results_on_real_lattices(shared, corpus, system, part, setting, errors):
    root = shared / "corpora" / corpus
    decode_dir = root / "exp" / system / f"decode_{part}"
    swept = sweep_directory(
        root / "data" / part, root / "exp" / system / "graph", decode_dir, SweepOptions(7, 17)
    )
    assert (swept.best(), swept[setting].total.errors) == (setting, errors)
    theirs = map(str.split, (decode_dir / "hyp_{}_{}.txt".format(*setting)).read_text().splitlines())
    assert swept[setting].hypotheses == {key: words for key, *words in theirs}


def test_mbr_scoring_against_kaldi(kaldi, demo):
    graph, decode_dir = demo / "exp/tri2b/graph", demo / "exp/tri2b/decode_dev"
    theirs = kaldi(
        "lattice-scale --inv-acoustic-scale=20 'ark:gunzip -c lat.*.gz|' ark:- | "
        "lattice-add-penalty --word-ins-penalty=0.5 ark:- ark:- | lattice-prune --beam=6 ark:- ark:- | "
        "lattice-mbr-decode ark:- ark,t:-",
        decode_dir,
    )
    words = (graph / "words.txt").read_text().split()[::2]
    theirs = {key: [words[int(i)] for i in ids] for key, *ids in map(str.split, theirs.splitlines())}
    differences = []
    for mbr in True, False:
        options = SweepOptions(20, 20, (0.5,), decode_mbr=mbr)
        ours = sweep_directory(demo / "data/dev", graph, decode_dir, options, ignore=())[20, 0.5].hypotheses
        differences.append(sum(ours[key] != theirs[key] for key in theirs))
    assert differences[0] <= len(theirs) // 25 and differences[0] < differences[1]


def test_another_systems_words_are_refused(loglin, demo, tmp_path):
    decode = shutil.copytree(demo / "exp/tri2b/decode_dev", tmp_path / "decode")
    (tmp_path / "words.txt").write_text((demo / "exp/tri2b/graph/words.txt").read_text().lower())
    command = "score", demo / "data/dev", tmp_path, decode
    assert "in lower case" in loglin(*command, fails=True)
    assert "the lattices' words.txt" in loglin(*command, "--no-check-vocabulary", fails=True)
    assert not list(decode.glob("wer_*"))
