"""Decoding and alignment beside Kaldi's programs, on one thread, each timed as a whole process."""

import argparse
import json
import shutil
from contextlib import chdir
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.harness import LOGLIN, Timing, benchmark, found, row, run
from loglin.kaldi.data import DataDir
from loglin.kaldi.matrix import matrix_writer
from loglin.kaldi.symbols import read_symbols
from loglin.lattice.archive import read_lattices
from loglin.lattice.oracle import oracle_path
from loglin.lattice.paths import best_path

FRAMES_A_SECOND = 100
CURVE_BEAMS = (7, 8, 9, 11, 13, 15)


@dataclass(frozen=True)
class Task:
    """Some utterances of a corpus. Commands run in its directory, since its scp paths are relative."""

    corpus: Path
    data: Path
    scratch: Path
    model: Path

    @classmethod
    def of(cls, corpus: Path, part: str, every: int, scratch: Path, model: Path) -> "Task":
        data = scratch / f"{corpus.name}_{part}_{every}"
        data.mkdir(exist_ok=True)
        shutil.copyfile(corpus / "data" / part / "cmvn.scp", data / "cmvn.scp")
        for name in ("feats.scp", "text", "utt2spk"):
            lines = (corpus / "data" / part / name).read_text().splitlines(keepends=True)
            (data / name).write_text("".join(lines[::every]))
        task = cls(corpus, data, scratch, model)
        if not task.graph.exists():  # unpacked for both sides
            task.run(f"cp -r --no-preserve=mode exp/tri2b/graph {task.graph}; gunzip -rq {task.graph}; true")
        return task

    @property
    def graph(self) -> Path:
        return self.scratch / f"{self.corpus.name}_graph"

    @property
    def name(self) -> str:
        count = len(DataDir(self.data).utterances)
        return f"{self.corpus.name}, {count} utterance{'s' * (count > 1)}"

    @property
    def features(self) -> str:
        return (
            f"'ark:apply-cmvn --utt2spk=ark:{self.data}/utt2spk scp:{self.data}/cmvn.scp"
            f" scp:{self.data}/feats.scp ark:- | splice-feats ark:- ark:- |"
            " transform-feats exp/tri2b/final.mat ark:- ark:- |'"
        )

    def run(self, line: str, repeats: int = 1) -> Timing:
        return run(line, self.corpus, repeats)

    def wer(self, decode_dir: Path) -> float:
        return float(self.run(f"{LOGLIN} score {self.data} {self.graph} {decode_dir}").stdout.split()[1])

    def decode(self, options: str = "") -> tuple[Timing, float]:
        out = self.scratch / "decode"
        timing = self.run(
            f"{LOGLIN} decode --json --threads 1 {options} {self.model} {self.graph} {self.data} {out}"
        )
        return timing, self.wer(out)

    def decode_with_gmm(self, beam: float = 13) -> tuple[Timing, float]:
        out = self.scratch / "decode_gmm"
        out.mkdir(exist_ok=True)
        timing = self.run(
            f"gmm-latgen-faster --beam={beam} --lattice-beam=8 --max-active=7000 --acoustic-scale=0.083333"
            f" --allow-partial exp/tri2b/final.mdl {self.graph}/HCLG.fst {self.features}"
            f" 'ark:|gzip -c >{out}/lat.1.gz'"
        )
        return timing, self.wer(out)


def memory(ours: Timing, theirs: Timing) -> str:
    return f"{ours.peak_mb:.0f} against {theirs.peak_mb:.0f} MB"


def compare_decode(task: Task) -> None:
    (ours, our_wer), (theirs, their_wer) = task.decode(), task.decode_with_gmm()
    note = f"WER {our_wer} against {their_wer}; {memory(ours, theirs)}"
    row(f"`decode`, {task.name}", ours.seconds, "gmm-latgen-faster", theirs.seconds, note)


def costs_and_oracle_wer(task: Task, archive: Path, scale: float) -> tuple[np.ndarray, float]:
    ids, texts = read_symbols(task.graph / "words.txt").ids, DataDir(task.data).transcripts()
    costs, errors = [], 0
    for key, lattice in read_lattices(archive):
        path = best_path(lattice, scale)
        costs.append(path.graph + scale * path.acoustic)
        errors += oracle_path(lattice, [ids.get(word, len(ids)) for word in texts[key]])[1]
    return np.array(costs), 100 * errors / sum(map(len, texts.values()))


def compare_generate(task: Task, beam: float, lattice_beam: float, scale: float, repeats: int = 1) -> None:
    """On the log-likelihoods that lie in the task's data directory."""
    arguments = (
        f"--beam={beam} --lattice-beam={lattice_beam} --max-active=7000 --acoustic-scale={scale}"
        f" exp/tri2b/final.mdl {task.graph}/HCLG.fst ark:{task.data}/scores.ark ark:{task.scratch}"
    )
    ours = task.run(f"{LOGLIN} lattice generate --threads 1 {arguments}/ours.lat", repeats)
    theirs = task.run(f"latgen-faster-mapped --allow-partial {arguments}/theirs.lat", repeats)
    our_costs, our_oracle = costs_and_oracle_wer(task, task.scratch / "ours.lat", scale)
    their_costs, their_oracle = costs_and_oracle_wer(task, task.scratch / "theirs.lat", scale)
    lower, higher = (our_costs < their_costs - 0.01).sum(), (our_costs > their_costs + 0.01).sum()
    note = (
        f"best cost lower on {lower}, higher on {higher}; "
        f"oracle WER {our_oracle:.2f} against {their_oracle:.2f}; {memory(ours, theirs)}"
    )
    row(
        f"`lattice generate`, beam {beam}, {task.name}",
        ours.seconds,
        "latgen-faster-mapped",
        theirs.seconds,
        note,
    )


def compare_align(task: Task) -> None:
    ids, texts = read_symbols(task.graph / "words.txt").ids, DataDir(task.data).transcripts()
    lines = [" ".join([key, *(str(ids.get(word, ids["<OOV>"])) for word in texts[key])]) for key in texts]
    (task.data / "text.int").write_text("\n".join(lines) + "\n")
    ours = task.run(f"{LOGLIN} am align --threads 1 {task.model} data/lang {task.data} {task.scratch}/ali")
    theirs = task.run(
        f"compile-train-graphs exp/tri2b/tree exp/tri2b/final.mdl data/lang/L.fst ark:{task.data}/text.int"
        " ark:- | gmm-align-compiled --transition-scale=1 --acoustic-scale=0.1 --self-loop-scale=0.1"
        f" --beam=10 --retry-beam=40 exp/tri2b/final.mdl ark:- {task.features}"
        f" 'ark:|gzip -c >{task.scratch}/ali.gz'"
    )
    peer = "compile-train-graphs, gmm-align-compiled"
    row(
        f"`am align`, {task.name}",
        ours.cpu_seconds,
        peer,
        theirs.cpu_seconds,
        "the peer is a pipeline",
        "CPU-s",
    )


def long_utterances(task: Task) -> None:
    """The task's utterances, joined and repeated to the length of one recording."""
    features = np.concatenate([matrix for _, matrix in DataDir(task.data).features()])
    data = task.scratch / "long"
    data.mkdir()
    (data / "utt2spk").write_text("long long\n")
    for minutes in (6, 60):
        with matrix_writer(f"ark,scp:{data}/feats.ark,{data}/feats.scp") as write:
            write("long", np.resize(features, (minutes * 60 * FRAMES_A_SECOND, features.shape[1])))
        task.run(f"compute-cmvn-stats scp:{data}/feats.scp ark,scp:{data}/cmvn.ark,{data}/cmvn.scp")
        timing = task.run(f"{LOGLIN} decode --threads 1 {task.model} {task.graph} {data} {data}/decode")
        print(
            f"| `decode`, one utterance of {minutes} minutes | {timing.seconds:.1f} s | | | | "
            f"{timing.peak_mb:.0f} MB |"
        )


def plot_curve(task: Task, path: Path) -> None:
    import matplotlib.pyplot as plt

    ours = [task.decode(f"--beam {beam}") for beam in CURVE_BEAMS]
    theirs = [task.decode_with_gmm(beam) for beam in CURVE_BEAMS]
    audio_seconds = json.loads(ours[0][0].stdout)["frames"] / FRAMES_A_SECOND
    figure, axes = plt.subplots(figsize=(6.5, 4), layout="constrained")
    for label, points in (("loglin decode", ours), ("gmm-latgen-faster", theirs)):
        places = [(timing.cpu_seconds / audio_seconds, wer) for timing, wer in points]
        axes.semilogx(*zip(*places, strict=True), marker="o", label=label)
        for beam, place in zip(CURVE_BEAMS, places, strict=True):
            axes.annotate(str(beam), place, xytext=(3, 5), textcoords="offset points", fontsize=8)
    axes.set(
        xlabel="real-time factor (CPU time, one thread)",
        ylabel="first-pass WER, %",
        title=f"{task.name}, by beam",
    )
    axes.legend()
    figure.savefig(path)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--every", type=int, default=18, help="take every n-th dev utterance; 1 takes half an hour"
    )
    parser.add_argument("--long", action="store_true", help="also decode utterances of 6 and 60 minutes")
    parser.add_argument("--curve", type=Path, help="only plot WER against real-time factor, to this file")


def main() -> None:
    with benchmark(__doc__, add_arguments) as arguments:
        if not found("gmm-latgen-faster", "latgen-faster-mapped", "compile-train-graphs"):
            return
        libri, an4, scratch = (
            arguments.data / "corpora/libri",
            arguments.data / "corpora/an4",
            arguments.scratch,
        )
        model = (arguments.work or scratch) / "am"
        if not arguments.work:
            run(f"{LOGLIN} am train data/train exp/tri2b_ali {model}", libri)
        task = Task.of(libri, "dev", arguments.every, scratch, model)
        if arguments.curve:
            plot_curve(task, arguments.curve)
            return
        compare_decode(task)
        task.run(f"{LOGLIN} am forward {model} {task.data} ark:{task.data}/scores.ark")
        for beam in (10, 13, 16):
            compare_generate(task, beam, lattice_beam=8, scale=0.1)
        for every in (1, 1000):  # a tiny graph, and then a single utterance: start-up is the cost
            small = Task.of(an4, "test", every, scratch, model)
            small.run(f"gmm-compute-likes exp/tri2b/final.mdl {small.features} ark:{small.data}/scores.ark")
            compare_generate(small, beam=20, lattice_beam=10, scale=0.083333, repeats=3)
        whole = Task.of(libri, "dev", 1, scratch, model)
        compare_align(whole)
        if arguments.long:
            with chdir(libri):
                long_utterances(whole)


if __name__ == "__main__":
    main()
