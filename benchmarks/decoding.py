"""Decoding

A `gmm-` peer uses the GMM that the log-linear model learnt from. The other peers have the same
log-likelihoods as loglin, or the same model in nnet3's form.
"""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks.harness import LOGLIN, Row, Rows, Timing, need, race, row, run, timed
from benchmarks.inputs import (
    GMM,
    NNET3_CHUNK,
    WORDS,
    Bench,
    gmm_features,
    subset,
    to_ids,
    to_words,
    unpack_audio,
    write,
)
from loglin.decode.corpus import DecodeOptions
from loglin.kaldi.alignment import read_alignments
from loglin.kaldi.matrix import read_matrices
from loglin.lattice.archive import read_lattices
from loglin.lattice.paths import best_path

MAX_ACTIVE = 7000  # as in Kaldi's steps/decode.sh
SAME_WER = 0.5  # points


def gmm_decoder(graph: Path | str, features: str, beam: float = 13) -> str:
    """With the options of Kaldi's steps/decode.sh. The lattices' specifier must follow."""
    options = f"--beam={beam} --lattice-beam=8 --max-active={MAX_ACTIVE} --acoustic-scale=0.083333"
    return f"gmm-latgen-faster --allow-partial {options} {GMM}/final.mdl {graph}/HCLG.fst {features}"


def error_rate(side: str, graph: Path | str) -> float:
    return json.loads(run(f"{LOGLIN} score subset {graph} {side} --json").stdout)["wer"]


def decode_both(
    job: str, model: Path, graph: Path | str, beam: float | None = None, points: list | None = None
) -> Row:
    """On the data directory `subset`, with the same limits or, without `beam`, each with its own defaults.

    `points` gains the CPU seconds and the WER of both.
    """

    def error_rates(*timings: Timing) -> str:
        rates = [error_rate(side, graph) for side in ("ours", "theirs")]
        if points is not None:
            points.append([(timing.cpu_seconds, rate) for timing, rate in zip(timings, rates, strict=True)])
        return "WER {:.1f}; {:.1f}".format(*rates)

    Path("theirs").mkdir(exist_ok=True)
    limits = f"--beam {beam} --max-active {MAX_ACTIVE}" if beam else ""
    return race(
        job,
        f"decode {model} {graph} subset ours --threads 1 {limits}",
        ["gmm-latgen-faster"],
        f"{gmm_decoder(graph, gmm_features(), beam or 13)} 'ark:|gzip -c > theirs/lat.1.gz'",
        error_rates,
    )


def to_equal_wer(beams: Sequence[float], points: list) -> Row:
    """The peer's fastest beam that costs it little WER, and loglin's fastest that does no worse."""
    ours, theirs = (
        [(*point, beam) for point, beam in zip(curve, beams, strict=True)]
        for curve in zip(*points, strict=True)
    )
    lowest = min(rate for _, rate, _ in theirs)
    their_seconds, their_rate, their_beam = min(each for each in theirs if each[1] <= lowest + SAME_WER)
    seconds, rate, beam = min([each for each in ours if each[1] <= their_rate] or ours[-1:])
    job = f"`decode`, to the peer's WER, beam {beam} against {their_beam}"
    return row(job, seconds, "`gmm-latgen-faster`", their_seconds, "s", f"WER {rate:.1f}; {their_rate:.1f}")


def decode(bench: Bench) -> Rows:
    """Also draws WER against real-time factor, as `wer-rtf.svg` in the cache."""
    count, beams, points = subset("dev", bench.every(12)), (7, 9, 11, 13), []
    model, graph = bench.trained("am"), bench.graph()
    for beam in beams:
        yield decode_both(f"`decode`, beam {beam}, {count} utterances", model, graph, beam, points)
    yield to_equal_wer(beams, points)
    ours = timed(f"{LOGLIN} decode {model} {graph} subset ours --threads 1")
    their_seconds, their_rate = points[-1][1]
    job = f"`decode`, the defaults: beam {DecodeOptions().resolved().beam:g} against {beams[-1]}"
    quality = f"WER {error_rate('ours', graph):.1f}; {their_rate:.1f}"
    yield row(job, ours.cpu_seconds, "`gmm-latgen-faster`", their_seconds, "s", quality)
    draw_curves(beams, points, bench.cache / "wer-rtf.svg")


def draw_curves(beams: Sequence[float], points: list, path: Path) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator

    speech = sum(len(features) for _, features in read_matrices("scp:subset/feats.scp")) / 100
    figure = Figure((6, 3.2), layout="constrained")
    axes = figure.add_subplot(xlabel="real-time factor, one thread", ylabel="first-pass WER %", xscale="log")
    names = "loglin decode, log-linear model", "gmm-latgen-faster, GMM"
    for name, curve in zip(names, np.swapaxes(points, 0, 1) / [speech, 1], strict=True):
        axes.plot(*curve.T, "o-", label=name)
        for beam, point in zip(beams, curve, strict=True):
            axes.annotate(str(beam), point, xytext=(3, 5), textcoords="offset points", fontsize=8)
    axes.margins(0.08, 0.12)
    axes.xaxis.set(major_formatter="{x:g}", major_locator=LogLocator(subs=(1, 2, 5)))
    axes.minorticks_off()
    axes.legend(title="numbers are beams", frameon=False)
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None})


def same_paths(*_: Timing) -> str:
    costs, oracles = [], []
    for archive in ("ours.lat", "theirs.lat"):
        paths = (best_path(lattice, 0.1) for _, lattice in read_lattices(f"ark:{archive}"))
        costs.append(np.array([path.graph + 0.1 * path.acoustic for path in paths]))
        line = f"{LOGLIN} lattice oracle ark:{archive} subset/text --words {WORDS} --json"
        oracles.append(json.loads(run(line).stdout)["wer"])
    better, worse = (costs[0] < costs[1] - 0.01).sum(), (costs[0] > costs[1] + 0.01).sum()
    best = f"{better} best paths better, {worse} worse" if better or worse else "the same best costs"
    return f"{best}, oracle WER {oracles[0]:.1f}; {oracles[1]:.1f}"


def generate(bench: Bench) -> Rows:
    count = subset("dev", 4 if bench.full else bench.every(18))
    run(f"{LOGLIN} am forward {bench.trained('am')} subset ark:scores.ark")
    for beam in (10, 13, 16) if bench.full else (13,):
        options = f"--beam={beam} --lattice-beam=8 --max-active={MAX_ACTIVE} --acoustic-scale=0.1"
        shared = f"{options} {GMM}/final.mdl {bench.graph()}/HCLG.fst ark:scores.ark"
        yield race(
            f"`lattice generate`, beam {beam}, {count} utterances",
            f"lattice generate --threads 1 {shared} ark:ours.lat",
            ["latgen-faster-mapped"],
            f"latgen-faster-mapped --allow-partial {shared} ark:theirs.lat",
            same_paths,
        )


def align_both(job: str, model: Path, aligner: str, its_model: str, features: str) -> Row:
    """The peer has the narrower beams of Kaldi's scripts."""

    def same_frames(*_: Timing) -> str:
        ours, theirs = (dict(read_alignments(f"ark:{name}")) for name in ("ours/ali.1.gz", "ali.gz"))
        same = np.concatenate([ours[key] == theirs[key] for key in theirs])
        return f"{100 * same.mean():.1f} % of frames the same"

    scales = "--transition-scale=1 --acoustic-scale=0.1 --self-loop-scale=0.1 --beam=10 --retry-beam=40"
    return race(
        job,
        f"am align {model} data/lang subset ours --threads 1",
        ["compile-train-graphs", aligner],
        f"cat subset/text | {to_ids()} | "
        f"compile-train-graphs {GMM}/tree {GMM}/final.mdl data/lang/L.fst ark:- ark:- | "
        f"{aligner} {scales} {its_model} ark:- {features} 'ark:|gzip -c > ali.gz'",
        same_frames,
    )


def align(bench: Bench) -> Rows:
    job, model = f"`am align`, {subset('dev', bench.every())} utterances", bench.trained("am")
    yield align_both(job, model, "gmm-align-compiled", f"{GMM}/final.mdl", gmm_features())
    job = f"`am align`, {subset('dev', bench.every(4))} utterances"
    run(f"{LOGLIN} am export {model} --output nnet3.mdl")
    features = gmm_features(transform=model / "final.mat")
    options = f"--use-gpu=no --frames-per-chunk={NNET3_CHUNK} nnet3.mdl"
    yield align_both(job, model, "nnet3-align-compiled", options, features)


def transcribe(bench: Bench) -> Rows:
    """Both normalise each file by itself."""
    need("apply-cmvn")
    bench.enter("an4")
    files = unpack_audio()[:: bench.every()]
    write("wav.scp", (f"{path.stem} {path}\n" for path in files))
    features = gmm_features(".").replace("--utt2spk=ark:./utt2spk ", "")

    def error_rates(*timings: Timing) -> str:
        rates = []
        for timing in timings:
            write("hyp", [timing.stdout])
            rates.append(json.loads(run(f"{LOGLIN} wer ref hyp --json").stdout)["wer"])
        return "WER {:.1f}; {:.1f}".format(*rates)

    run("awk 'NR == FNR {keys[$1]; next} $1 in keys' wav.scp data/test/text > ref")
    yield race(
        f"`transcribe`, {len(files)} files of AN4",
        f"transcribe {bench.an4_model()} {GMM}/graph {' '.join(map(str, files))} --threads 1",
        ["compute-mfcc-feats", "gmm-latgen-faster"],
        "compute-mfcc-feats --config=conf/mfcc.conf scp:wav.scp ark,scp:feats.ark,feats.scp && "
        "compute-cmvn-stats scp:feats.scp ark,scp:cmvn.ark,cmvn.scp && "
        f"{gmm_decoder(f'{GMM}/graph', features)} ark:/dev/null ark,t:- | {to_words()}",
        error_rates,
    )


JOBS = [decode, generate, align, transcribe]
