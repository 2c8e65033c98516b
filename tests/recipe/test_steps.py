"""The scripts of recipes/steps, under Kaldi's own utils/ where KALDI_ROOT is set, or else under stand-ins."""

import contextlib
import errno
import fcntl
import os
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from loglin.cli.steps import steps
from loglin.kaldi.alignment import read_alignments
from loglin.kaldi.data import job_files
from loglin.kaldi.outputs import DECODING, new_directory
from loglin.kaldi.record import Record, read_record
from loglin.lattice.archive import encode_lattice, read_lattices

STAND_INS = {
    "parse_options.sh": '[ "$1" != --config ] || . "$2"; '
    'while [[ $1 == --* ]]; do n=${1#--}; printf -v "${n//-/_}" %s "$2"; shift 2; done',
    "run.pl": 'last=${3#*:} log=$4; shift 4; for j in $(seq "$last"); do '
    'bash -c "${*//JOB/$j}" >"${log/JOB/$j}" 2>&1 || failed=1; done; exit "${failed:-0}"',
    "split_data.sh": '[ ! -d "$1/split$2" ] || exit 0; '
    'for j in $(seq "$2"); do d=$1/split$2/$j; mkdir -p "$d"; '
    'cp "$1"/{text,utt2spk,cmvn.scp} "$d"; split -n "l/$j/$2" "$1/feats.scp" >"$d/feats.scp"; done',
    "lang/check_phones_compatible.sh": 'cmp "$1" "$2"',
}
DECODE = ["--beam", "6", "--lattice-beam", "2"]
UNSCORED = ["--skip-scoring", "true"]
LANGS = ["data/lang_test", "data/lang_test", "data/dev"]


def executable(path, line):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/usr/bin/env bash\n{line}\n")
    path.chmod(0o755)


@pytest.fixture(scope="module")
def egs(demo, loglin, tmp_path_factory):
    """The demo corpus, with a model in exp/ours and an n-gram."""
    with contextlib.chdir(shutil.copytree(demo, tmp_path_factory.mktemp("steps") / "egs")):
        loglin("am", "train", "data/train", "exp/tri2b_ali", "exp/ours", "--sweeps", 0.2, "--threads", 1)
        loglin("ngram", "train", "lm/train.txt.gz", "--output", "lm.bin")
        return Path.cwd()


@pytest.fixture
def step(demo, egs, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(egs, tmp_path / "egs"))
    kaldi_utils = Path(os.environ.get("KALDI_ROOT", ""), "egs/wsj/s5/utils")
    if kaldi_utils.is_dir():  # importing kaldi-io sets the variable, to a path that may not exist
        Path("utils").symlink_to(kaldi_utils)
    else:
        for name, line in STAND_INS.items():
            executable(Path("utils", name), line)
    executable(Path("bin/loglin"), f'exec {shlex.quote(sys.executable)} -m loglin "$@"')
    Path("path.sh").write_text("export PATH=$PWD/bin:$PWD/utils:$PATH LC_ALL=C\n")

    def run(name, *arguments, fails=False):
        script = demo.parent / f"recipes/steps/{name}.sh"
        done = subprocess.run([script, *arguments], capture_output=True, text=True)
        assert bool(done.returncode) == fails, done.stderr
        return done.stderr

    return run


def lattices(directory):
    return [(key, encode_lattice(lattice, False)) for key, lattice in read_lattices(directory)]


def alignments(directory):
    return {key: ids for path in job_files(directory, "ali", ".gz") for key, ids in read_alignments(path)}


def facts(directory):
    record = read_record(directory)
    assert record.kind
    return replace(record, files={})


def contents(directory):
    return {path: path.read_bytes() for path in Path(directory).rglob("*") if path.is_file()}


def intercept(line):
    """Runs a shell line before each call of loglin."""
    executable(Path("bin/loglin"), f"{line}; {Path('bin/loglin').read_text().splitlines()[1]}")


def test_jobs_give_what_one_command_does(step, loglin, monkeypatch):
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "4")  # as in a shell from srun, which makes no job a rank
    stock = ["--boost-silence", "1.25", "--cmvn-opts", "--norm-vars=false", "--train-opts", "--sweeps 0.2"]
    step("train", *stock, "data/train", "data/lang", "exp/tri2b_ali", "exp/new")

    Path("decode.config").write_text("first_beam=5.0\nbeam=6 # a comment\nlattice_beam=9\n")
    stock = ["--config", "decode.config", "--iter", "final", "--skip-diagnostics", "true", *DECODE[2:]]
    step("decode", *stock, "--min-active", "9", "--nj", "2", "exp/tri2b/graph", "data/test", "exp/new/decode")
    loglin("decode", "exp/new", "exp/tri2b/graph", "data/test", "whole", *DECODE, "--min-active", 9)
    assert lattices("exp/new/decode") == lattices("whole")
    assert facts("exp/new/decode") == facts("whole")
    assert Path("exp/new/decode/scoring_kaldi/best_wer").exists()

    stock = ["--use-graphs", "true", "--boost-silence", "3"]
    step("align", "--nj", "2", *stock, "data/test", "data/lang", "exp/new", "exp/new_ali")
    loglin("am", "align", "exp/new", "data/lang", "data/test", "whole_ali", *stock[2:])
    np.testing.assert_equal(alignments("exp/new_ali"), alignments("whole_ali"))
    assert facts("exp/new_ali") == facts("whole_ali")
    assert set(os.listdir("exp/new_ali")) == {*os.listdir("whole_ali"), "ali.2.gz", "log"}
    assert loglin("am", "evaluate", "exp/new", "data/test", "exp/new_ali")


def test_a_script_and_a_command_replace_each_others_output(step, loglin):
    arguments = ["exp/tri2b/graph", "data/dev", directory := "exp/ours/decode"]
    executable(Path("local/score.sh"), 'echo "$@" >"${@: -1}/wer_9"')
    step("decode", "--nj", "2", "--scoring-opts", "--min-lmwt 9", *DECODE, *arguments)
    assert Path(directory, "wer_9").read_text().split() == ["--cmd", "run.pl", "--min-lmwt", "9"] + [
        arguments[index] for index in (1, 0, 2)
    ]
    loglin("decode", "exp/ours", *arguments, *DECODE)
    assert sorted(os.listdir(directory)) == ["lat.1.gz", "log", "loglin.json", "num_jobs"]
    step("decode", "--nj", "1", *UNSCORED, *DECODE, *arguments)


def test_a_script_and_a_command_keep_each_other_out(step):
    arguments = ["--nj", "1", *UNSCORED, *DECODE, "exp/tri2b/graph", "data/dev", "exp/ours/decode"]
    with new_directory("exp/ours/decode", DECODING, Record()):
        assert "another run" in step("decode", *arguments, fails=True)
    bare = "loglin decode exp/ours exp/tri2b/graph data/dev exp/ours/decode"
    intercept(f"[[ $* != *.jobs* ]] || {bare} 2>refusal")
    step("decode", *arguments)
    assert "another run" in Path("refusal").read_text()


def test_a_rerun_does_only_the_failed_jobs(step, loglin):
    Path("first").mkdir()
    for job, name in enumerate(["dev", "test"], 1):
        shutil.copy(f"exp/tri2b/decode_{name}/lat.1.gz", f"first/lat.{job}.gz")
    Path("first/num_jobs").write_text("2\n")
    arguments = ["--lm", "lm.bin", *UNSCORED, *LANGS]
    intercept('[ "$1" = steps ] || echo "${3##*/}" >>calls; [[ $3 != */2 || -f mended ]] || exit 1')

    step("lmrescore", *arguments, "first", "second", fails=True)
    assert not list(Path("second").glob("lat.*"))
    first_log = Path("second/log/rescorelm.1.log").read_text()
    Path("mended").touch()
    step("lmrescore", *arguments, "first", "second")
    assert sorted(Path("calls").read_text().split()) == ["1", "2", "2"]
    assert Path("second/log/rescorelm.1.log").read_text() == first_log
    assert "lattices" in Path("second/log/rescorelm.2.log").read_text()

    models = ["--words", "data/lang/words.txt", "--old-lm", "data/lang_test/G.fst", "--lm", "lm.bin"]
    loglin("lattice", "rescore", "first", "whole", *models)
    assert lattices("second") == lattices("whole")
    assert facts("second") == facts("whole")


def test_a_filesystem_needs_neither_hard_links_nor_locks(step, loglin, monkeypatch):
    def unsupported(*_):
        raise OSError(errno.EOPNOTSUPP, "not supported")

    monkeypatch.setattr(os, "link", unsupported)
    monkeypatch.setattr(fcntl, "flock", unsupported)
    monkeypatch.setenv("PATH", f"{Path.cwd()}/bin:{Path.cwd()}/utils:{os.environ['PATH']}")
    loglin("steps", "lmrescore", "--lm", "lm.bin", "--skip-scoring", *LANGS, "exp/tri2b/decode_dev", "second")
    assert len(lattices("second")) == 80


def test_a_finished_job_is_repeated_if_its_features_changed(step):
    arguments = ["--nj", "2", *UNSCORED, *DECODE, "exp/tri2b/graph", "data/dev", "exp/ours/decode"]
    intercept('[ "$1" = steps ] || echo "${4##*/}" >>calls; [[ $4 != */split2/2 ]] || exit 1')
    step("decode", *arguments, fails=True)
    step("decode", *arguments, fails=True)
    with open("mfcc/dev.ark", "ab") as archive:
        archive.write(b"more")
    step("decode", *arguments, fails=True)
    assert sorted(Path("calls").read_text().split()) == ["1", "1", "2", "2", "2"]


def test_the_model_that_the_lattices_hold_comes_out(step, loglin, kaldi):
    shutil.copytree("data/lang_test", "data/lang_big")
    loglin("ngram", "train", "lm/train.txt.gz", "--vocab", "data/lang/words.txt", "--output", "big.arpa")
    ids = dict(line.split() for line in Path("data/lang/words.txt").read_text().splitlines())
    arpa = Path("big.arpa").read_text()
    Path("ids.arpa").write_text(re.sub(r"(?<=[\t ])\S+", lambda word: ids.get(word[0], word[0]), arpa))
    symbols = f"--bos-symbol={ids['<s>']} --eos-symbol={ids['</s>']} --unk-symbol={ids['<unk>']}"
    kaldi(f"arpa-to-const-arpa {symbols} ids.arpa data/lang_big/G.carpa")
    big = ["data/lang_big", "data/lang_big", "data/dev"]

    step("lmrescore", *UNSCORED, *big, "exp/tri2b/decode_dev", "second")
    assert "--old-lm=data/lang_big/G.fst" in Path("second/log/rescorelm.sh").read_text()
    Path("second/loglin.json").unlink()  # as Kaldi leaves them
    step("lmrescore", "--lm", "lm.bin", *UNSCORED, *big, "second", "third")
    assert "--old-lm=data/lang_big/G.carpa" in Path("third/log/rescorelm.sh").read_text()


@pytest.mark.parametrize(
    "arguments",
    [
        ["align", "data/dev", "data/lang", "exp/ours", "exp/tri2b"],
        ["align", "data/dev", "data/lang", "exp/ours", "exp/tri2b_ali"],
        ["align", "data/dev", "data/lang", "exp/ours", "exp/ours"],
        ["decode", "--srcdir", "exp/ours", "exp/tri2b/graph", "data/dev", "exp/tri2b/decode_dev"],
        ["decode", "--srcdir", "exp/ours", "exp/tri2b/graph", "data/dev", "exp/tri2b_ali"],
        ["lmrescore", "--lm", "lm.bin", *LANGS, "exp/tri2b/decode_dev", "exp/tri2b/decode_dev"],
        ["lmrescore", "--lm", "lm.bin", *LANGS, "exp/tri2b/decode_dev", "exp/tri2b/decode_test"],
        ["lmrescore", "--lm", "lm.bin", *LANGS, "exp/tri2b/decode_dev", "exp/tri2b_ali"],
        ["train", "data/train", "data/lang", "exp/tri2b_ali", "data/dev"],
        ["train", "data/train", "data/lang", "exp/tri2b_ali", "exp/tri2b"],
    ],
    ids=lambda arguments: f"{arguments[0]}-{arguments[-1]}",
)
def test_only_an_earlier_output_is_replaced(step, arguments):
    if arguments[0] == "align":
        Path("exp/tri2b/graph").rename("exp/tri2b/graph_tgsmall")
    before = contents(arguments[-1])
    assert "--overwrite" in step(*arguments, fails=True)
    assert contents(arguments[-1]) == before


def test_our_first_pass_is_replaced_by_rescoring_only_on_request(step, loglin):
    loglin("decode", "exp/ours", "exp/tri2b/graph", "data/dev", "first", *DECODE)
    arguments = ["--lm", "lm.bin", *UNSCORED, *LANGS, "exp/tri2b/decode_dev", "first"]
    assert "first-pass lattices" in step("lmrescore", *arguments, fails=True)
    step("lmrescore", "--overwrite", "true", *arguments)
    assert read_record("first").kind == "rescored lattices"


@pytest.mark.parametrize(
    ("name", "option", "value"),
    [
        ("decode", "--iter", "4"),
        ("decode", "--model", "exp/ours/4.mdl"),
        ("align", "--careful", "true"),
        ("train", "--cmvn-opts", "--norm-vars=true"),
        ("train", "--context-opts", "--context-width=2 --central-position=1"),
    ],
)
def test_an_option_that_cannot_be_honoured_is_refused(step, name, option, value):
    arguments = ["data/train", "data/lang", "exp/tri2b_ali", "exp/new"][name == "decode" :]
    assert option in step(name, option, value, *arguments, fails=True).partition("Error")[2]


@pytest.mark.parametrize("name", steps.commands)
def test_a_script_takes_all_of_its_commands_options(demo, name):
    scripts = (demo.parent / f"recipes/steps/{each}.sh" for each in (name, "common"))
    listed = " ".join(re.search(r"options\+?=\((.*?)\)", path.read_text(), re.DOTALL)[1] for path in scripts)
    options = {each.name for each in steps.commands[name].params if each.param_type_name == "option"}
    assert set(listed.split()) == options


@pytest.mark.parametrize(("name", "text"), [("feats.scp", ""), ("cmvn.scp", "dev00 elsewhere.ark:6\n")])
def test_a_split_that_is_cut_short_or_outdated_is_refused(step, name, text):
    intercept('[ "$1" = steps ] || exit 1')
    decode = ["decode", "--nj", "2", "exp/tri2b/graph", "data/dev", "exp/new/decode"]
    step(*decode, fails=True)
    Path("data/dev/split2/2", name).write_text(text)
    assert "does not have the utterances" in step(*decode, fails=True)


def test_a_failure_gives_its_cause(step):
    decode = ["decode", "--nj", "1", "exp/tri2b/graph", "data/dev"]
    assert "no final.loglin" in step(*decode, "exp/tri2b/new", fails=True)
    assert "has a space" in step(*decode, "exp/new/a b", fails=True)
    assert "has JOB" in step(*decode, "exp/new/JOBS", fails=True)
