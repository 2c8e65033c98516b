"""Language models at the paper's scale: ten times libri, 10^9 slots, two ranks, and projected to a thousand.

On two cores `text` and `paper` take about six minutes each, and the others two or three. `projection` needs
10 GB of memory, and `paper` 18 GB of disk.
"""

import argparse
import json
import math
import os
import re
import subprocess
import time
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.harness import LOGLIN, Timing, cells, found, heading, need, run
from benchmarks.parts import in_libri, parser_of_parts
from benchmarks.projection import Job, duration, print_projection
from loglin.kernels.simd import byte_rows
from loglin.kernels.simd import rnnme as kernel
from loglin.lm.corpus import TextCorpus
from loglin.lm.rnnme import Rnnme
from loglin.lm.rnnme.defaults import Hyperparameters
from loglin.lm.rnnme.initial import initial_statistics, new_model
from loglin.lm.rnnme.loop import rounds_per_epoch, tokens_between_merges
from loglin.lm.rnnme.options import ModelOptions, TrainingOptions
from loglin.lm.rnnme.replicas import Replicas
from loglin.lm.rnnme.training_text import CHUNK_TOKENS, TrainingText, chunks, tokens_in
from loglin.lm.rnnme.workers import Workers
from loglin.runtime.ranks import Ranks

LIBRI_TOKENS = 12_000_000
PAPER_EPOCHS, PAPER_TOKENS = 7, 400_000_000
WORDS, HIDDEN, CLASSES, STREAMS = 84_000, 640, 400, 96  # the streams are the default for the paper's text
MEASURED_TOKENS, PEER_SECONDS = 600_000, 30
MEASURED_RANKS = (1, 2, 4, 8, 16, 32, 64)
RARE_MERGES = 1_000_000


def parse_arguments() -> argparse.Namespace:
    parser = parser_of_parts("scale_lm", __doc__, PARTS)
    parser.add_argument("--shrink", type=int, default=1, help="divide texts, tables and times by this")
    return parser.parse_args()


def write_text(every: int) -> None:
    run(f"gunzip -c lm/train.txt.gz | awk 'NR % {every} == 0' > text")


def write_paper_text(every: int) -> None:
    """libri has 96,000 distinct words. The peers cannot drop the rarest by themselves."""
    write_text(every)
    with TextCorpus(["text"]) as corpus:
        Path("kept").write_text("\n".join(corpus.vocabulary.by_frequency().words[1 : WORDS - 1]))
    rule = 'NR == FNR {kept[$1]; next} {for (i = 1; i <= NF; i++) if (!($i in kept)) $i = "<unk>"; print}'
    run(f"awk '{rule}' kept text > mapped && mv mapped text && head -20 text > few")


def train(arguments: str, launcher: str = "") -> tuple[Timing, dict]:
    """The result has the model's description and the speed of its rounds, with checkpoints in them."""
    timing = run(f"{launcher} {LOGLIN.removesuffix(' -q')} lm train {arguments} --output model --json")
    os.remove("model")
    speeds = [
        float(speed.replace(",", "")) for speed in re.findall(r"([\d,]+) words per second", timing.stderr)
    ]
    return timing, json.loads(timing.stdout) | {"speed": 1 / np.mean(np.reciprocal(speeds))}


def text(shrink: int) -> None:
    """A small network, so that the cost of texting it shows. Both runs give features to the same contexts."""
    write_text(shrink)
    options = (
        f"--valid lm/dev.txt --vocab lm/vocab.txt --hidden 64 --table {120 / shrink} --streams 48 --epochs 1"
    )
    heading("`lm train`, 64 cells, one epoch", "tokens", "words per second", "whole command", "peak MB")
    for name, copies in (("libri", 1), ("libri ten times", 10)):
        timing, result = train(f"{'text ' * copies} {options} --min-count {3 * copies}")
        figures = f"{result['speed']:,.0f}", f"{timing.seconds:,.0f} s", f"{timing.peak_mb:,.0f}"
        cells(name, f"{result['tokens_learned']:,}", *figures)


def counting(shrink: int) -> None:
    """Ten times the text has no more distinct n-grams, but ten times as many to count."""
    write_text(shrink)
    heading("within `--memory 1G`", "libri", "peak MB", "libri ten times", "peak MB")
    for command, options in (
        ("ngram train", "--output lm.bin"),
        ("lm select", "--valid lm/dev.txt --output out"),
    ):
        timings = [run(f"{LOGLIN} {command} {'text ' * copies} {options} --memory 1G") for copies in (1, 10)]
        figures = [(f"{timing.seconds:.1f} s", f"{timing.peak_mb:,.0f}") for timing in timings]
        cells(f"`{command}`", *figures[0], *figures[1])


def peer_speed(line: str, pattern: str, seconds: float) -> float:
    """The peer's own figure, from this long after its first."""
    command = f"{line} -train text -valid few -rnnlm peer".split()
    log, first = "", math.inf
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as peer:
        while time.monotonic() < first + seconds and (output := peer.stdout.read1()):
            log += output.decode(errors="replace")
            if re.search(pattern, log):
                first = min(first, time.monotonic())
        peer.kill()
    for path in Path().glob("peer*"):
        path.unlink()
    if first == math.inf:
        raise SystemExit(f"reported no speed: {line}\n{log[-2000:]}")
    return float(re.findall(pattern, log)[-1])


def paper(shrink: int) -> None:
    write_paper_text(shrink)
    table, hours = 1000 // shrink, f"PROJECTED: {PAPER_EPOCHS} epochs of {PAPER_TOKENS:,} tokens"
    heading(f"{HIDDEN} units, {table:,} million slots, one thread", "words per second", hours, "notes")

    def show(name: str, speed: float, notes: str = "") -> None:
        cells(name, f"{speed:,.0f}", duration(PAPER_EPOCHS * PAPER_TOKENS / speed), notes)

    options = f"--hidden {HIDDEN} --table {table} --classes {CLASSES} --streams {STREAMS} --threads 1"
    options += f" --epochs {MEASURED_TOKENS / LIBRI_TOKENS} --feature-dropout 0"
    for name, cell in (("loglin, the paper's sigmoid units", "sigmoid"), ("loglin, LSTM cells", "lstm")):
        timing, result = train(f"text --valid few --cell {cell} {options}")
        written = "".join(
            f"; a checkpoint in {s}" for s in re.findall(r"checkpoint in (.*)", timing.stderr)[:1]
        )
        show(name, result["speed"], f"{result['words']:,} words; peak {timing.peak_mb:,.0f} MB{written}")
    sizes, seconds = f"-hidden {HIDDEN} -direct {table} -direct-order 4 -bptt 4", PEER_SECONDS / shrink
    if found("rnnlm"):
        line = f"rnnlm {sizes} -class {CLASSES} -bptt-block 10 -independent -binary -debug 2"
        show("`rnnlm`", peer_speed(line, r"Words/sec: ([\d.]+) ", seconds))
    if found("faster-rnnlm"):
        for name, output in (("NCE", "-nce 20"), ("hierarchical softmax", "")):
            line = f"faster-rnnlm {sizes} -hidden-type sigmoid -bptt-skip 10 -threads 1 {output}"
            show(f"`faster-rnnlm`, {name}", 1000 * peer_speed(line, r"([\d.]+) Kwords", seconds))


def ranks(shrink: int) -> None:
    need("mpiexec")
    write_text(10 * shrink)
    columns = "words per second", "times as fast", "whole command", "times as fast", "dev cross-entropy"
    heading("a tenth of libri, one epoch", "run as", *columns)
    ways = {"one thread": (1, ""), "two ranks": (1, "mpiexec -n 2"), "two threads": (2, "")}
    for job, sizes in (("default sizes", ""), ("`--hidden 64`", "--hidden 64")):
        results = []
        for way, (threads, launcher) in ways.items():
            options = f"--valid lm/dev.txt --vocab lm/vocab.txt --epochs 1 {sizes} --threads {threads}"
            timing, result = train(f"text {options}", launcher)
            results.append((speed := result["speed"], seconds := timing.seconds))
            rounds = f"{speed:,.0f}", f"{speed / results[0][0]:.2f}"
            whole = f"{seconds:.1f} s", f"{results[0][1] / seconds:.2f}"
            cells(job, way, *rounds, *whole, f"{math.log(result['validation_perplexity']):.4f}")


class Counting(Ranks):
    """One rank, which counts what it would send."""

    def sum(self, array: np.ndarray) -> None:
        self.sent += array.nbytes

    def rough_sum(self, rows: np.ndarray, exact: int) -> None:
        packed = np.empty((len(rows), byte_rows.row_bytes(rows.shape[1], exact)), np.uint8)
        byte_rows.pack(rows, exact, packed)
        byte_rows.add_up(packed[None], exact, packed)
        byte_rows.unpack(packed, exact, rows)
        self.sent += packed.nbytes

    union = sum


def clocked[Result](
    work: Callable[[], Result], clock: Callable[[], float] = time.process_time
) -> tuple[Result, float]:
    began = clock()
    return work(), clock() - began


def projection(shrink: int) -> None:
    """The paper's model. A tiny network on the same table quickly shows what more text touches."""
    write_paper_text(shrink)
    corpus, reading = clocked(lambda: TextCorpus(["text"]))
    options = ModelOptions("sigmoid", HIDDEN, classes=CLASSES, table=1000 / shrink)
    model, text, counter = new_model([corpus], options, 0, lambda _: None), TrainingText([corpus]), Counting()
    _, saving = clocked(lambda: model.save("model"), time.perf_counter)
    statistics = initial_statistics(model, trained=False)
    replicas = Replicas(model.weights, statistics, counter, 1)
    replicas.synchronise()
    settings = Hyperparameters.choose(TrainingOptions(epochs=PAPER_EPOCHS), HIDDEN, PAPER_TOKENS, False)
    waiting, marks = deque(chunks(text.epoch(0, 0), 1, CHUNK_TOKENS // shrink)), replicas.touched_in_table

    def learn(workers: Workers, count: int) -> int:
        taken = [waiting.popleft() for _ in range(count)]
        workers.learn(deque(taken), lambda _: (settings.peak.scaled(0.01), 1))
        return sum(map(tokens_in, taken))

    def one_worker(model: Rnnme, statistics: dict) -> Workers:
        usual = TrainingOptions()
        arguments = settings.streams, usual.bptt, settings.dropout, usual.feature_dropout, marks
        return Workers(
            [kernel.Learner(model.network, statistics, *arguments)],
            text.read,
            settings.streams,
            usual.bptt,
            0,
        )

    workers = one_worker(model, statistics)
    learn(workers, 1)
    replicas.merge()
    tokens, compute = clocked(lambda: learn(workers, 1))
    own, sent = marks.copy(), counter.sent
    _, merging = clocked(replicas.merge)
    block_bytes = byte_rows.row_bytes(kernel.BLOCK + 1, 1)
    rest = counter.sent - sent - block_bytes * np.count_nonzero(own)  # what is not the table's

    sizes = replace(model.architecture, hidden=1)
    shared = {name: model.arrays[name] for name in ("table", "counts", "class_start", "contexts")}
    tiny = Rnnme(sizes, sizes.zeros(lazy=True) | shared, model.spellings)
    workers = one_worker(tiny, initial_statistics(tiny, False))
    marks[:], learned, touched = own, [tokens], [np.count_nonzero(own)]
    for count in np.diff(MEASURED_RANKS):
        learned.append(learned[-1] + learn(workers, count))
        touched.append(np.count_nonzero(marks))
    marks[:] = 1
    _, merging_all = clocked(replicas.merge)

    def blocks(tokens: float) -> float:
        """Past what was measured, the last doubling's growth goes on until all are touched."""
        growth = math.log(touched[-1] / touched[-2]) / math.log(learned[-1] / learned[-2])
        within = np.exp(np.interp(math.log(tokens), np.log(learned), np.log(touched)))
        return min(within * max(tokens / learned[-1], 1) ** growth, len(marks))

    def payload(tokens: float) -> float:
        return rest + block_bytes * blocks(tokens)

    heading("measured on one thread", "")
    cells("learning", f"{1e6 * compute / tokens:.1f} µs a token")
    cells(
        "reading the text; saving the model", f"{1e9 * reading / len(corpus):.0f} ns a token; {saving:.1f} s"
    )
    cells(
        "a rank's own part of a merge", f"{merging:.2f} s; {merging_all:.2f} s with the whole table touched"
    )
    for count in learned[::2]:
        cells(f"merged after {count:,} tokens on all ranks", f"{payload(count) / 1e6:,.0f} MB")

    def job(name: str, between: Callable[[int], float]) -> Job:
        total, rounds = PAPER_EPOCHS * PAPER_TOKENS, rounds_per_epoch(PAPER_TOKENS, model.architecture)
        return Job(
            name,
            parallel=total * compute / tokens,
            serial=PAPER_TOKENS * reading / len(corpus) + PAPER_EPOCHS * rounds * saving,
            exchanges=lambda n: max(total / (n * between(n)), PAPER_EPOCHS * rounds),
            payload=lambda n: payload(n * between(n)),
            local=lambda n: np.interp(
                blocks(n * between(n)), [touched[0], len(marks)], [merging, merging_all]
            ),
        )

    batch = settings.streams * settings.options.bptt
    usual = job("the paper's RNNME", lambda n: tokens_between_merges(PAPER_TOKENS, n, batch))
    print_projection([usual, job(f"`--sync-words {RARE_MERGES}`", lambda n: RARE_MERGES)])


PARTS = {part.__name__: part for part in (ranks, counting, projection, paper, text)}


def main() -> None:
    arguments = parse_arguments()
    for name in arguments.only or PARTS:
        with in_libri(arguments):
            PARTS[name](arguments.shrink)


if __name__ == "__main__":
    main()
