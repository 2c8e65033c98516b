"""Scoring and features"""

import itertools
import os
from pathlib import Path

from benchmarks.harness import LOGLIN, Rows, Timing, compare, need, race, run, same, timed
from benchmarks.inputs import GMM, Bench, lines_of, to_words, unpack_audio, write
from loglin.kaldi.matrix import read_matrices

SETTINGS = list(itertools.product(range(7, 18), ("0.0", "0.5", "1.0")))
AUDIO_COPIES = 10  # of AN4's six minutes of test audio
TEXT_COPIES = 100  # of the dev transcripts


def kaldi_sweep() -> tuple[str, Timing]:
    """Kaldi's script or, without a checkout, its 33 pipelines and none of its details."""
    Path("local").mkdir()
    write("local/wer_hyp_filter", ["#!/bin/sh\nsed 's/<OOV>//g'\n"])
    Path("local/wer_hyp_filter").chmod(0o755)
    if root := os.environ.get("KALDI_ROOT"):
        for name in "steps", "utils":
            Path(name).symlink_to(Path(root, "egs/wsj/s5", name))
        script = f"steps/score_kaldi.sh --cmd 'run.pl --max-jobs-run 2' data/dev {GMM}/graph theirs"
        return "`score_kaldi.sh`", run(f"PATH=$PWD/utils:$PATH LC_ALL=C {script}")
    pipelines = [
        f"lattice-scale --inv-acoustic-scale={weight} 'ark:gunzip -c theirs/lat.*.gz|' ark:- | "
        f"lattice-add-penalty --word-ins-penalty={penalty} ark:- ark:- | lattice-best-path ark:- ark,t:- | "
        f"{to_words()} | local/wer_hyp_filter | "
        f"compute-wer --text ark:data/dev/text ark:- > theirs/wer_{weight}_{penalty}"
        for weight, penalty in SETTINGS
    ]
    return "the pipelines of `score_kaldi.sh`", run(" && ".join(pipelines))


def sweep(bench: Bench) -> Rows:
    need("lattice-best-path", "compute-wer")
    run(f"for side in ours theirs; do mkdir $side && ln -s $PWD/{GMM}/decode_dev/lat.*.gz $side; done")
    ours = timed(f"{LOGLIN} score data/dev {GMM}/graph ours --threads 1 --min-lmwt 7 --max-lmwt 17")
    peer, theirs = kaldi_sweep()
    names = [f"wer_{weight}_{penalty}" for weight, penalty in SETTINGS]
    equal = all(Path("ours", name).read_text() in Path("theirs", name).read_text() for name in names)
    yield compare("`score`, 33 settings on the dev lattices", ours, peer, theirs, same("counts", equal))


def error_rates(bench: Bench) -> Rows:
    decoded, copies = sorted(Path(GMM).glob("decode_dev/hyp_*.txt")), TEXT_COPIES // bench.every()
    for name, path in zip(("ref", "a", "b"), ["data/dev/text", *decoded], strict=True):
        lines = lines_of(path)
        write(name, (f"{copy:03}-{line}" for copy in range(copies) for line in lines))

    def same_counts(ours: Timing, theirs: Timing) -> str:
        return same("counts", all(line in ours.stdout for line in theirs.stdout.splitlines()[:6]))

    yield race(
        f"`wer`, a paired test of two systems on {copies * len(lines):,} utterances",
        "wer ref a b --replications 1000",
        ["compute-wer", "compute-wer-bootci"],
        "compute-wer --text ark:ref ark:a && compute-wer --text ark:ref ark:b && "
        "compute-wer-bootci --replications=1000 ark:ref ark:a ark:b",
        same_counts,
    )


def features(bench: Bench) -> Rows:
    bench.enter("an4")
    copies = AUDIO_COPIES // bench.every()
    keys = {f"{path.stem}-{copy:02}": path for path in unpack_audio() for copy in range(copies)}
    Path("audio_data").mkdir()
    write("audio_data/wav.scp", (f"{key} {path}\n" for key, path in keys.items()))
    write("audio_data/utt2spk", (f"{key} {key.split('-')[0]}\n" for key in keys))

    def difference(*_: Timing) -> str:
        pairs = zip(read_matrices("ark:ours/feats.ark"), read_matrices("ark:feats.ark"), strict=True)
        return f"values within {max(abs(first - second).max() for (_, first), (_, second) in pairs):.1g}"

    for dither in (1, 0):
        write("mfcc.conf", [*lines_of("conf/mfcc.conf"), f"--dither={dither}\n"])
        yield race(
            f"`features`, MFCCs of {6 * copies} minutes" + ", without dither" * (not dither),
            "features audio_data ours --mfcc-config mfcc.conf --threads 1",
            ["compute-mfcc-feats", "compute-cmvn-stats"],
            "compute-mfcc-feats --config=mfcc.conf scp:audio_data/wav.scp ark,scp:feats.ark,feats.scp && "
            "compute-cmvn-stats --spk2utt=ark:ours/spk2utt scp:feats.scp ark:cmvn.ark",
            (lambda *_: "") if dither else difference,
        )


JOBS = [sweep, error_rates, features]
