"""What an output may replace, and the record of a directory."""

import os
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

from loglin.errors import InputError, OverwriteError
from loglin.kaldi import outputs
from loglin.kaldi.formats import Format
from loglin.kaldi.matrix import matrix_writer, read_matrices
from loglin.kaldi.outputs import DECODING, RESCORING, check_directory, check_file, new_directory, overwriting
from loglin.kaldi.record import RECORD_FILE, Record, read_record, record_of, word_list
from loglin.kaldi.symbols import SymbolTable
from loglin.kaldi.table import named_files
from loglin.lattice.archive import read_lattices, write_lattices

FIRST_PASS = "exp/tri2b/decode_test/lat.1.gz"
WORDS = "--words data/lang/words.txt"
KINDS = [kind for kind in vars(outputs).values() if isinstance(kind, outputs.Kind)]


@pytest.fixture
def egs(demo, tmp_path, monkeypatch):
    """With a few lattices in lat.1.gz, at its top."""
    monkeypatch.chdir(shutil.copytree(demo, tmp_path / "egs"))
    write_lattices("ark:lat.1.gz", list(read_lattices(f"ark:{FIRST_PASS}"))[:3])
    Path("cmd.sh").write_text("export train_cmd=run.pl\n")
    return Path.cwd()


def contents(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "line",
    [
        "lattice copy ark:lat.1.gz 'ark:|gzip -c >lat.1.gz'",
        "lattice copy 'ark:gunzip -c lat.*.gz|' ark:lat.1.gz",
        "lattice copy 'ark:gunzip -c <lat.1.gz|' 'ark:| gzip -9 > \"lat.1.gz\"'",
        "lattice copy ark:lat.1.gz 'ark:|gzip | tee lat.1.gz >/dev/null'",
        "lattice copy ark:lat.1.gz 'ark:|lattice-copy ark:- ark:lat.1.gz'",
        "lattice copy ark:lat.1.gz 'ark:|gzip -c >lat.1.gz' --overwrite",
        f"lattice copy ark:lat.1.gz ark:{FIRST_PASS}",
        "lattice copy ark:lat.1.gz 'ark:|gzip -c >exp/tri2b_ali/ali.1.gz'",
        "lattice copy ark:lat.1.gz 'ark:|gzip -c >lm/train.txt.gz'",
        "lattice copy ark:lat.1.gz ark,scp:new.ark,data/dev/feats.scp",
        "lattice copy ark:lat.1.gz ark,scp:new.ark,lm/dev.txt",
        "lattice copy ark:lat.1.gz ark:mfcc/dev.ark",
        "lattice best-path ark:lat.1.gz 'ark,t:|sort >data/dev/text'",
        f"lattice best-path ark:lat.1.gz ark,t:data/test/text {WORDS}",
        f"lattice best-path ark:lat.1.gz ark,t:data/lang_test/words.txt {WORDS}",
        f"lattice mbr ark:lat.1.gz data/lang/phones/word_boundary.int {WORDS}",
        f"lattice mbr ark:lat.1.gz lm/dev.txt {WORDS}",
        f"lattice mbr ark:lat.1.gz local/make_corpus.sh {WORDS}",
        f"lattice mbr ark:lat.1.gz conf/mfcc.conf {WORDS}",
        f"lattice mbr ark:lat.1.gz samples/test00-00.flac {WORDS}",
        f"lattice mbr ark:lat.1.gz exp/tri2b/cmvn_opts {WORDS}",
        f"lattice mbr ark:lat.1.gz lm/vocab.txt {WORDS}",
        f"lattice mbr ark:lat.1.gz cmd.sh {WORDS}",
        "lattice best-path ark:lat.1.gz 'ark,t:|sort >lm/first_pass.arpa.gz'",
        "ngram train lm/dev.txt --output lm/train.txt.gz",
        "ngram train lm/dev.txt --output data/lang_test/G.fst",
    ],
)
def test_a_slip_loses_nothing(loglin, egs, line):
    before = contents(egs)
    message = loglin(*shlex.split(line), fails=True)
    assert "add --overwrite" in message or "the pipe would empty" in message
    assert contents(egs) == before


@pytest.mark.parametrize(
    "line",
    [
        "lattice copy ark:lat.1.gz ark:out",
        "lattice copy ark:lat.1.gz ark,t:out.gz",
        "lattice copy ark:lat.1.gz ark,t:out --plain",
        "lattice copy ark:lat.1.gz ark,scp:out,out.scp",
        "lattice copy ark:lat.1.gz 'ark:|gzip -9 >out'",
        f"lattice copy ark:lat.1.gz slf:out {WORDS}",
        "lattice best-path ark:lat.1.gz ark:out --alignments ark,t:ali",
        f"lattice best-path ark:lat.1.gz 'ark,t:|sort - data/lang/oov.txt >out' {WORDS}",
        f"lattice nbest ark:lat.1.gz ark,t:data/dev/out --costs ark,t:costs --lattices ark:paths {WORDS}",
        f"lattice mbr ark:lat.1.gz out --network {WORDS}",
        f"lattice ctm ark:lat.1.gz out --model exp/tri2b/final.mdl {WORDS}",
        f"lattice posteriors ark:lat.1.gz out {WORDS}",
        f"lattice draw ark:lat.1.gz out.dot {WORDS}",
        "wer data/dev/text data/dev/text --html out",
        "ngram train lm/dev.txt --output out.bin",
        "ngram train lm/dev.txt --output out.arpa.gz",
        "lm select lm/train.txt.gz --valid lm/dev.txt --output out",
        "lm nbest data/dev/text --lm lm/first_pass.arpa.gz --output out",
    ],
)
def test_a_command_replaces_its_own_output(loglin, egs, line):
    before = contents(egs)
    loglin(*shlex.split(line))
    loglin(*shlex.split(line))
    assert contents(egs).items() > before.items()


def test_the_rule_can_be_lifted(loglin, egs):
    loglin("lattice", "copy", "ark:lat.1.gz", "ark:data/dev/text", "--overwrite")
    assert len(list(read_lattices("ark:data/dev/text"))) == 3
    with pytest.raises(OverwriteError, match=r"with loglin.overwriting\(\)"):
        write_lattices("ark:data/test/text", [])
    with overwriting():
        write_lattices("ark:data/test/text", [])
    assert not Path("data/test/text").read_bytes()


def test_a_pipe_that_only_gzips_keeps_the_earlier_output_until_the_end(egs):
    os.rename("lat.1.gz", "lats")
    write_lattices("ark:|gzip -c >lats", read_lattices("ark:gunzip -c <lats|"))
    assert len(list(read_lattices("ark:gunzip -c <lats|"))) == 3


def test_a_script_that_writes_a_decode_directory_job_by_job_can_run_again(loglin, egs):
    Path("pruned/scoring_kaldi").mkdir(parents=True)
    Path("pruned/num_jobs").write_text("1\n")
    for _ in range(2):
        loglin("lattice", "prune", "ark:lat.1.gz", "ark:|gzip -c >pruned/lat.1.gz", "--beam", 2)
        loglin("lattice", "best-path", "pruned", "ark,t:pruned/scoring_kaldi/10.txt")
    check_directory("pruned", DECODING)
    with pytest.raises(OverwriteError):
        check_directory("pruned", RESCORING)


def test_the_oracle_refuses_a_shifted_word_list(loglin, egs):
    words = Path("data/lang/words.txt").read_text().split()[::2]
    Path("shifted").write_text(
        "".join(f"{word} {i}\n" for i, word in enumerate([words[0], "AAA", *words[1:]]))
    )
    shutil.copy(FIRST_PASS, "lats.gz")
    assert "off by 1" in loglin(
        "lattice", "oracle", "ark:lats.gz", "data/test/text", "--words", "shifted", fails=True
    )


def test_no_file_of_the_demo_passes_for_another_format(egs):
    for path in contents(egs):
        for each in set(Format) - {Format.SENTENCES, Format.TRANSCRIPTS}:
            if (path.name, each) not in {("lat.1.gz", Format.LATTICES), ("first_pass.arpa.gz", Format.ARPA)}:
                if path.name.startswith("cmvn_") and each is Format.MATRICES and path.suffix == ".ark":
                    continue
                with pytest.raises(OverwriteError):
                    check_file(path, [each])


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.name)
def test_no_directory_that_kaldi_made_is_replaced(egs, kind):
    for directory in [*egs.glob("data/*"), *egs.glob("exp/*"), *egs.glob("exp/tri2b/*/")]:
        if not (kind.inside and (directory / "utt2spk").exists()):
            with pytest.raises(OverwriteError, match="is a Kaldi"):
                check_directory(directory, kind)


def write(directory, kind, *names, record=None):
    with new_directory(directory, kind, record or Record()) as scratch:
        for name in names:
            (scratch / name).write_text(name)


def test_a_directory_replaces_only_its_own_kind(tmp_path):
    write(tmp_path, DECODING, "lat.1.gz", "lat.2.gz")
    (tmp_path / "scoring_kaldi/penalty_0.0").mkdir(parents=True)
    for name in "wer_7_0.0", "scoring_kaldi/penalty_0.0/7.txt", "notes":
        (tmp_path / name).touch()
    with pytest.raises(OverwriteError, match="holds first-pass lattices, not rescored"):
        write(tmp_path, RESCORING, "lat.1.gz")
    with pytest.raises(OverwriteError, match="is part of a directory of first-pass"):
        check_file(tmp_path / "lat.2.gz", [])
    write(tmp_path, DECODING, "lat.1.gz")
    assert {path.name for path in contents(tmp_path)} == {"lat.1.gz", "notes", RECORD_FILE}


def test_a_record_lapses_when_another_program_writes_the_directory(tmp_path):
    write(tmp_path, DECODING, "lat.1.gz", record=Record(acoustic_scale=1.0))
    assert read_record(tmp_path).acoustic_scale == 1
    assert record_of(named_files(f"ark:gunzip -c {tmp_path}/lat.*.gz|")).acoustic_scale == 1
    (tmp_path / "lat.1.gz").write_text("by Kaldi")
    assert read_record(tmp_path) == record_of([tmp_path / "lat.1.gz"]) == Record()
    with pytest.raises(OverwriteError, match="not the file that loglin wrote"):
        write(tmp_path, DECODING, "lat.1.gz")


@pytest.mark.parametrize("text", ["", "[]", "{}", '{"version": 1, "acoustic_scale": "x"}', '{"version": 2}'])
def test_a_damaged_record_is_named(tmp_path, text):
    (tmp_path / RECORD_FILE).write_text(text)
    with pytest.raises(InputError, match=RECORD_FILE):
        read_record(tmp_path)


def test_a_word_list_may_only_grow():
    def table(text):
        return SymbolTable(text.split(), {})

    record = Record(words=word_list(table("<eps> a b #0 <s> </s>")))
    assert record.fits_words(table("<eps> a b c #0 <s> </s>"))
    assert not record.fits_words(table("<eps> a aa b #0 <s> </s>"))
    assert not record.fits_words(table("<eps> a"))


def test_the_files_that_a_script_reads_through_pipes_are_named(egs):
    Path("a b.mat").touch()
    Path("piped.scp").write_text("u copy-feats --config=conf/mfcc.conf scp:data/dev/cmvn.scp 'a b.mat' - |\n")
    named = {"piped.scp", "conf/mfcc.conf", "data/dev/cmvn.scp", "mfcc/cmvn_dev.ark", "a b.mat"}
    assert set(named_files("scp:piped.scp")) == named


def test_ranges_of_one_matrix_read_it_once(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matrix = np.arange(20, dtype=np.float32).reshape(10, 2)
    with matrix_writer("ark:m.ark") as write_matrix:
        write_matrix("m", matrix)
    lines = [f"u{row} echo >>reads; tail -c +3 m.ark |[{row}:{row + 1}]\n" for row in range(9)]
    Path("ranges.scp").write_text("".join(lines))
    for row, (_, part) in enumerate(read_matrices("scp:ranges.scp")):
        assert np.array_equal(part, matrix[row : row + 2])
        part[:] = -1
    assert Path("reads").read_text() == "\n"


def test_what_kaldi_derives_from_features_goes_with_them(tmp_path):
    write(tmp_path, outputs.DATA, "feats.scp", "cmvn.scp", "text")
    for name in "cmvn.scp", "reco2dur":
        (tmp_path / name).write_text("by Kaldi")
    write(tmp_path, outputs.DATA, "feats.scp", "cmvn.scp", "text")
    assert not (tmp_path / "reco2dur").exists()
    (tmp_path / "text").write_text("corrected")
    with pytest.raises(OverwriteError, match="text: would be replaced"):
        check_directory(tmp_path, outputs.DATA)
