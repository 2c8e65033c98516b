"""Scoring, MBR decoding, CTM and the front end, each beside Kaldi on one thread.

    python -m benchmarks.scoring --data DIR [--kaldi-egs KALDI/egs/wsj/s5]

Kaldi's programs and `flac` come from PATH. With --kaldi-egs the peer of `score` is steps/score_kaldi.sh
itself; without, it is that script's 33 pipelines and none of its details.
"""

import argparse
import gzip
import itertools
from pathlib import Path

import numpy as np

from benchmarks.harness import LOGLIN, Timing, benchmark, found, row, run
from loglin.kaldi.matrix import read_matrices
from loglin.scoring.wer import read_transcripts, score

SETTINGS = list(itertools.product(range(7, 18), ("0.0", "0.5", "1.0")))
AUDIO_COPIES = 20  # of AN4's six minutes of test audio
TEXT_COPIES = 100  # of the dev transcripts


def compare(job: str, ours: Timing, peer: str, theirs: Timing, note: str) -> None:
    """By CPU time, as the stages of Kaldi's pipes run on several cores at once."""
    row(job, ours.cpu_seconds, peer, theirs.cpu_seconds, note, unit="CPU-s")


def spelling(words: Path, first_field: int, last_field: str = "NF") -> str:
    """A filter from word ids to words."""
    rule = f"for (i = {first_field}; i <= {last_field}; i++) $i = word[$i]; print"
    return f"awk 'NR == FNR {{ word[$2] = $1; next }} {{ {rule} }}' {words} -"


def kaldi_sweep(libri: Path, egs: Path | None, scratch: Path) -> tuple[str, Timing]:
    graph = libri / "exp/tri2b/graph"
    (scratch / "local").mkdir()
    (scratch / "local/wer_hyp_filter").write_text("#!/bin/sh\nsed 's/<OOV>//g'\n")
    (scratch / "local/wer_hyp_filter").chmod(0o755)
    if egs:
        for name in "steps", "utils":
            (scratch / name).symlink_to(egs.resolve() / name)
        script = f"steps/score_kaldi.sh --cmd 'run.pl --max-jobs-run 2' {libri}/data/dev {graph} kaldi"
        return "score_kaldi.sh", run(f"PATH=$PWD/utils:$PATH LC_ALL=C {script}", scratch)
    pipelines = [
        f"lattice-scale --inv-acoustic-scale={weight} 'ark:gunzip -c kaldi/lat.*.gz|' ark:- | "
        f"lattice-add-penalty --word-ins-penalty={penalty} ark:- ark:- | lattice-best-path ark:- ark,t:- | "
        f"{spelling(graph / 'words.txt', 2)} | local/wer_hyp_filter | "
        f"compute-wer --text ark:{libri}/data/dev/text ark:- > kaldi/wer_{weight}_{penalty}"
        for weight, penalty in SETTINGS
    ]
    return "33 pipelines", run(" && ".join(pipelines), scratch)


def sweep(libri: Path, egs: Path | None, scratch: Path) -> None:
    for name in "ours", "kaldi":
        run(f"mkdir {name} && ln -s {libri}/exp/tri2b/decode_dev/lat.*.gz {name}", scratch)
    command = f"{LOGLIN} score {libri}/data/dev {libri}/exp/tri2b/graph ours --threads 1"
    ours = run(f"{command} --min-lmwt 7 --max-lmwt 17", scratch, repeats=3)
    peer, theirs = kaldi_sweep(libri, egs, scratch)
    names = [f"wer_{weight}_{penalty}" for weight, penalty in SETTINGS]
    same = sum(
        (scratch / "ours" / name).read_text() in (scratch / "kaldi" / name).read_text() for name in names
    )
    compare("score, 33 settings, libri dev", ours, peer, theirs, f"same counts at {same} of 33")
    compare("score, its default 81 settings", run(command, scratch, repeats=3), peer, theirs, "")


def error_rates(libri: Path, scratch: Path) -> None:
    decoded = sorted((libri / "exp/tri2b/decode_dev").glob("hyp_*.txt"))
    for copies, replications in (1, 10_000), (TEXT_COPIES, 1000):
        for name, path in zip(("ref", "a", "b"), [libri / "data/dev/text", *decoded], strict=True):
            lines = path.read_text().splitlines(keepends=True)
            (scratch / name).write_text(
                "".join(f"{copy:03}-{line}" for copy in range(copies) for line in lines)
            )
        ours = run(f"{LOGLIN} wer ref a b --replications {replications}", scratch, repeats=3)
        theirs = run(
            "compute-wer --text ark:ref ark:a && compute-wer --text ark:ref ark:b && "
            f"compute-wer-bootci --replications={replications} ark:ref ark:a ark:b",
            scratch,
            repeats=2,
        )
        same = all(line in ours.stdout for line in theirs.stdout.splitlines()[:6])
        job = f"wer, two systems with a paired test, {copies * len(lines):,} utterances"
        compare(job, ours, "compute-wer, -bootci", theirs, "same counts" if same else "COUNTS DIFFER")


def words_and_times(libri: Path, scratch: Path) -> None:
    system = libri / "exp/tri2b"
    words, model = system / "graph/words.txt", system / "final.mdl"
    archives = sorted(system.glob("decode_*/lat.*.gz"))
    (scratch / "lat").write_bytes(b"".join(gzip.decompress(path.read_bytes()) for path in archives))
    references = {**read_transcripts(libri / "data/dev/text"), **read_transcripts(libri / "data/test/text")}
    options = f"--words {words} --acoustic-scale 0.06 --threads 1"

    ours = run(f"{LOGLIN} lattice mbr ark:lat ours.txt {options}", scratch, repeats=2)
    mbr = f"lattice-mbr-decode --acoustic-scale=0.06 ark:lat ark,t:- | {spelling(words, 2)} > kaldi.txt"
    theirs = run(mbr, scratch, repeats=2)
    heard = (read_transcripts(scratch / name, ["<OOV>"]) for name in ("ours.txt", "kaldi.txt"))
    note = "WER {:.2f} against {:.2f}".format(*(score(references, each).total.wer for each in heard))
    compare("lattice mbr, libri dev and test", ours, "lattice-mbr-decode", theirs, note)

    ours = run(f"{LOGLIN} lattice ctm ark:lat --model {model} {options}", scratch, repeats=2)
    theirs = run(
        f"lattice-align-words {system}/graph/phones/word_boundary.int {model} ark:lat ark:- | "
        f"lattice-to-ctm-conf --decode-mbr=false --acoustic-scale=0.06 ark:- - | {spelling(words, 5, '5')}",
        scratch,
    )
    found_rows, rows = (
        np.array([line.split() for line in each.stdout.splitlines()]) for each in (ours, theirs)
    )
    note = "WORDS DIFFER"
    if np.array_equal(found_rows[:, 4], rows[:, 4]):
        gaps = abs(found_rows[:, [2, 3, 5]].astype(float) - rows[:, [2, 3, 5]].astype(float))
        note = (
            f"same words; {100 * np.mean(gaps.max(axis=1) < 0.011):.1f} % within 0.01 in times and confidence"
        )
    compare("lattice ctm, libri dev and test", ours, "lattice-align-words, -to-ctm-conf", theirs, note)


def front_end(an4: Path, scratch: Path) -> None:
    files = sorted((an4 / "audio/test").glob("*.flac"))
    run(f"flac -d -s --output-prefix={scratch}/ *.flac", an4 / "audio/test")
    (scratch / "data").mkdir()
    cases = [
        ("6 minutes of FLAC pipes", 1, "flac -c -d -s {path} |", 1),
        ("2 hours of WAV", AUDIO_COPIES, "{path.stem}.wav", 1),
        ("2 hours of WAV, no dither", AUDIO_COPIES, "{path.stem}.wav", 0),
    ]
    for job, copies, location, dither in cases:
        keys = {f"{path.stem}-{copy:02}": path for path in files for copy in range(copies)}
        script = (f"{key} {location.format(path=path)}\n" for key, path in keys.items())
        (scratch / "data/wav.scp").write_text("".join(script))
        (scratch / "data/utt2spk").write_text("".join(f"{key} {key.split('-')[0]}\n" for key in keys))
        (scratch / "mfcc.conf").write_text(f"{(an4 / 'conf/mfcc.conf').read_text()}\n--dither={dither}\n")
        ours = run(f"{LOGLIN} features data out --mfcc-config mfcc.conf --threads 1", scratch, repeats=2)
        theirs = run(
            "compute-mfcc-feats --config=mfcc.conf scp:data/wav.scp ark,scp:feats.ark,feats.scp && "
            "compute-cmvn-stats --spk2utt=ark:out/spk2utt scp:feats.scp ark:cmvn.ark",
            scratch,
        )
        note = ""
        if not dither:
            pairs = zip(
                read_matrices(scratch / "out/feats.ark"), read_matrices(scratch / "feats.ark"), strict=True
            )
            gap = max(abs(first - second).max() for (_, first), (_, second) in pairs)
            note = f"largest difference {gap:.1g}"
        compare(f"features, {job}", ours, "compute-mfcc-feats, -cmvn-stats", theirs, note)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--kaldi-egs", type=Path, help="an egs directory with Kaldi's steps/ and utils/")


def main() -> None:
    with benchmark(__doc__, add_arguments) as arguments:
        libri, scratch = arguments.data / "corpora/libri", arguments.scratch
        if found("lattice-best-path", "compute-wer"):
            sweep(libri, arguments.kaldi_egs, scratch)
            error_rates(libri, scratch)
            words_and_times(libri, scratch)
        if found("compute-mfcc-feats", "flac"):
            front_end(arguments.data / "corpora/an4", scratch)


if __name__ == "__main__":
    main()
