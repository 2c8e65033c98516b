"""The scripts of recipes/steps, under Kaldi's own utils/ where KALDI_ROOT is set, or else under stand-ins."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from loglin.kaldi.alignment import read_alignments
from loglin.kaldi.data import job_files
from loglin.lattice.archive import encode_lattice
from loglin.lattice.directory import read_directory

STAND_INS = {
    "parse_options.sh": 'while [[ $1 == --* ]]; do n=${1#--}; printf -v "${n//-/_}" %s "$2"; shift 2; done',
    "run.pl": 'last=${3#*:} log=$4; shift 4; for j in $(seq "$last"); do '
    'bash -c "${*//JOB/$j}" >"${log/JOB/$j}" 2>&1 || failed=1; done; exit "${failed:-0}"',
    "split_data.sh": '[ ! -d "$1/split$2" ] || exit 0; '
    'for j in $(seq "$2"); do d=$1/split$2/$j; mkdir -p "$d"; '
    'cp "$1"/{text,utt2spk,cmvn.scp} "$d"; split -n "l/$j/$2" "$1/feats.scp" >"$d/feats.scp"; done',
    "lang/check_phones_compatible.sh": 'cmp "$1" "$2"',
}
DECODE = ["--beam", "8", "--lattice-beam", "4"]


def executable(path, line):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/usr/bin/env bash\n{line}\n")
    path.chmod(0o755)


@pytest.fixture
def step(demo, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(demo, tmp_path / "egs"))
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
    return [(key, encode_lattice(lattice, False)) for key, lattice in read_directory(directory)]


def alignments(directory):
    return {key: ids for path in job_files(directory, "ali", ".gz") for key, ids in read_alignments(path)}


def test_jobs_give_what_one_command_does(step, loglin, monkeypatch):
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "4")  # as in a shell from srun, which makes no job a rank
    step("train", "--train-opts", "--sweeps 0.2", "data/train", "data/lang", "exp/tri2b_ali", "exp/new")
    step("decode", "--nj", "2", *DECODE, "exp/tri2b/graph", "data/test", "exp/new/decode")
    loglin("decode", "exp/new", "exp/tri2b/graph", "data/test", "whole", *DECODE)
    assert lattices("exp/new/decode") == lattices("whole")
    assert Path("exp/new/decode/scoring_kaldi/best_wer").exists()

    step("align", "--nj", "2", "data/test", "data/lang", "exp/new", "exp/new_ali")
    loglin("am", "align", "exp/new", "data/lang", "data/test", "whole_ali")
    np.testing.assert_equal(alignments("exp/new_ali"), alignments("whole_ali"))
    assert loglin("am", "evaluate", "exp/new", "data/test", "exp/new_ali")


def test_a_rerun_does_only_the_failed_jobs(step, loglin):
    Path("first").mkdir()
    for job, name in enumerate(["dev", "test"], 1):
        shutil.copy(f"exp/tri2b/decode_{name}/lat.1.gz", f"first/lat.{job}.gz")
    Path("first/num_jobs").write_text("2\n")
    loglin("ngram", "train", "lm/train.txt.gz", "--output", "lm.bin")
    arguments = ["--lm", "lm.bin", "--skip-scoring", "true", "data/lang_test", "data/lang_test", "data/dev"]
    real = Path("bin/loglin").read_text().splitlines()[1]
    executable(Path("bin/loglin"), f'echo "$3" >>calls; [[ $3 != *lat.2.gz || -f mended ]] || exit 1; {real}')

    step("lmrescore", *arguments, "first", "second", fails=True)
    assert not list(Path("second").glob("lat.*"))
    first_log = Path("second/log/rescorelm.1.log").read_text()
    executable(Path("bin/ln"), "exit 1")  # a filesystem without hard links
    executable(Path("bin/flock"), "exit 71")  # or locks
    Path("mended").touch()
    step("lmrescore", *arguments, "first", "second")
    assert sorted(Path("calls").read_text().split()) == [f"ark:first/lat.{job}.gz" for job in (1, 2, 2)]
    assert Path("second/log/rescorelm.1.log").read_text() == first_log
    assert "lattices" in Path("second/log/rescorelm.2.log").read_text()

    models = ["--words", "data/lang/words.txt", "--old-lm", "data/lang_test/G.fst", "--lm", "lm.bin"]
    loglin("lattice", "rescore", "first", "whole", *models)
    assert lattices("second") == lattices("whole")
    assert "another directory" in step("lmrescore", *arguments, "first", "first", fails=True)


def test_a_directory_of_transforms_is_not_written_to(step):
    Path(gmm := "exp/tri2b/decode_dev", "trans.1").touch()
    assert "of its own" in step("decode", "exp/tri2b/graph", "data/dev", gmm, fails=True)
    arguments = ["--transform-dir", gmm, "data/dev", "data/lang", "exp/new", gmm]
    assert "another directory" in step("align", *arguments, fails=True)


def test_another_systems_model_and_lattices_are_kept(step):
    assert "Kaldi model" in step("decode", "exp/tri2b/graph", "data/dev", "exp/tri2b/decode_dev", fails=True)
    assert "another system" in step("align", "data/dev", "data/lang", "exp/new", "exp/tri2b", fails=True)


def test_a_split_that_was_cut_short_is_refused(step):
    executable(Path("bin/loglin"), "exit 1")
    decode = ["decode", "--nj", "2", "exp/tri2b/graph", "data/dev", "exp/new/decode"]
    step(*decode, fails=True)
    Path("data/dev/split2/2/feats.scp").write_text("")
    assert "does not have the utterances" in step(*decode, fails=True)


def test_a_failure_gives_its_cause(step):
    decode = ["decode", "--nj", "1", "exp/tri2b/graph", "data/dev"]
    assert "holds no final.loglin" in step(*decode, "exp/tri2b/new", fails=True)
    assert "has a space" in step(*decode, "exp/new/a b", fails=True)
