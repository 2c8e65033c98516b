"""RNNME

On Penn Treebank, from the `treebank` package. A training speed is each tool's own report of its first epoch,
with sigmoid units and 100 million hashed features of order 4 on both sides.
Those, and the time to a perplexity, go by the clock.
"""

import json
import re

import numpy as np

from benchmarks.harness import (
    LOGLIN,
    PYTHON,
    Rows,
    Timing,
    alone,
    compare,
    figure,
    need,
    race,
    row,
    run,
    timed,
)
from benchmarks.inputs import UNKNOWN, Bench, lines_of, write
from benchmarks.ngram import MILLION, write_many_words

FEATURES = "-direct 100 -direct-order 4"
RNNLM = f"rnnlm -class 100 -bptt 4 -bptt-block 10 {FEATURES} -independent -binary -rand-seed 1"
TREE = f"faster-rnnlm -hidden-type sigmoid -threads 1 -bptt 4 -bptt-skip 10 {FEATURES}"
NCE = f"{TREE} -nce 20"
LIKE_THE_PEERS = "--cell sigmoid --classes 100 --table 100 --order 4 --dropout 0 --feature-dropout 0"
ONE_EPOCH = "--hidden 128 --epochs 1 --dropout 0"


def write_texts(bench: Bench) -> None:
    import treebank

    for name in ("train", "valid", "test"):
        lines = treebank.penn[name].rstrip("\n").split("\n")
        write(name, (f"{line}\n" for line in lines[:: bench.every()]))
    write("few", lines_of("valid")[:5])


def train(arguments: str, threads: int = 1) -> tuple[Timing, dict]:
    """The result has the model's description, and the speed of its last epoch."""
    timing = run(f"{LOGLIN.removesuffix(' -q')} lm train {arguments} --threads {threads} --json")
    speed = re.findall(r"([\d,]+) words per second", timing.stderr)[-1].replace(",", "")
    return timing, json.loads(timing.stdout) | {"speed": float(speed)}


def perplexity(arguments: str) -> float:
    return json.loads(run(f"{LOGLIN} lm perplexity {arguments} --json").stdout)["perplexity"]


def reported_speed(line: str, pattern: str, seconds: float) -> float:
    """Stops the peer once it has had time to report."""
    while seconds < 120:
        log = run(f"rm -f partial*; timeout {seconds} {line} -rnnlm partial 2>&1 || true").stdout
        if speeds := re.findall(pattern, log):
            return float(speeds[-1])
        seconds *= 2
    raise SystemExit(f"reported no speed: {line}")


def words_a_second(bench: Bench) -> Rows:
    need("rnnlm", "faster-rnnlm")
    write_texts(bench)
    thousands = r"Epoch  1 [^\r\n]*?([\d.]+) Kwords"
    peers = [
        ("`rnnlm`", f"{RNNLM} -debug 2", r"Words/sec: ([\d.]+)", 1),
        ("`faster-rnnlm`, NCE", NCE, thousands, 1000),
    ]
    if bench.full:
        peers.append(("`faster-rnnlm`, hierarchical softmax", TREE, thousands, 1000))
    for hidden in (100, 320, 640) if bench.full else (100,) if bench.quick else (100, 320):
        _, ours = train(
            f"train --valid few --output {hidden}.lm {LIKE_THE_PEERS} --hidden {hidden} --epochs 0.5"
        )
        for name, command, pattern, unit in peers:
            speed = reported_speed(
                f"{command} -train train -valid few -hidden {hidden}", pattern, 6 + hidden / 160
            )
            yield row(f"`lm train`, {hidden} units", ours["speed"], name, unit * speed, "words/s")


def beside_pytorch(bench: Bench) -> Rows:
    """On libri's text, at the size of its default model, whose hashed features the peer does without."""
    import torch  # noqa: F401

    text = bench.text(bench.every(4))
    write("few", lines_of("lm/dev.txt")[:5])
    arguments = f"{text} --valid few --output model {UNKNOWN} --hidden 512 --streams 48 --dropout 0"
    (short, before), (long, after) = (train(f"{arguments} --epochs {epochs}") for epochs in (0.01, 0.3))
    ours = (after["tokens_learned"] - before["tokens_learned"]) / (long.cpu_seconds - short.cpu_seconds)
    speeds = json.loads(run(f"{PYTHON} -m benchmarks.rnnme_torch {text} --hidden 512").stdout)
    best = max(speeds, key=speeds.get)
    notes = f"the fastest of {len(speeds)}: {best}"
    yield row(
        "`lm train`, 512 LSTM cells, libri", ours, "PyTorch, adaptive softmax", speeds[best], "words/s", notes
    )


def time_to_perplexity(bench: Bench) -> Rows:
    """The peer's training alone, until within 1 % of its best, against the whole of our command."""
    need("faster-rnnlm")
    write_texts(bench)
    write("judge", lines_of("valid")[:: 1 if bench.full else 4])  # the peer's exact validation is slow
    theirs = run(f"{NCE} -train train -valid judge -hidden 100 -rnnlm nce")
    bits, seconds = np.array(re.findall(r"valid: +([\d.]+) +elapsed: ([\d.]+)s", theirs.stderr), float).T
    ours, result = train(f"train --valid judge --output model {ONE_EPOCH}")
    reached, target = result["validation_perplexity"], 2 ** bits.min()
    quality = f"perplexity {reached:.1f}; {target:.1f}" + ", NOT REACHED" * int(reached > target)
    peer_seconds = seconds[: np.argmax(2**bits <= 1.01 * target) + 1].sum()  # its last epochs gain little
    job = f"`lm train {ONE_EPOCH}`"
    peer = "`faster-rnnlm`, NCE, 100 units, to within 1 % of its best"
    yield row(
        job, ours.seconds, peer, peer_seconds, "s", quality, f"{ours.peak_mb:,.0f}; {theirs.peak_mb:,.0f}"
    )


def scoring(bench: Bench) -> Rows:
    write_texts(bench)
    train(f"train --valid few --output model {LIKE_THE_PEERS} --hidden 100 --epochs 0.5")
    run(f"{LOGLIN} lm export model --output rnnlm.bin && {LOGLIN} lm import rnnlm.bin --output imported")
    write("tests", 6 * lines_of("test"))

    def both(ours: Timing, theirs: Timing) -> str:
        return (
            f"perplexity {json.loads(ours.stdout)['perplexity']:.2f}; {float(theirs.stdout.split()[-1]):.2f}"
        )

    arguments = "lm perplexity tests --lm imported --threads 1 --json"
    job = "`lm perplexity`, 100 units, six times the test text"
    yield race(job, arguments, ["rnnlm"], "rnnlm -rnnlm rnnlm.bin -test tests", both)
    write("keyed", (f"{number} {line}" for number, line in enumerate(lines_of("tests"))))
    line = "rnnlm -rnnlm rnnlm.bin -test keyed -nbest -debug 0"
    yield race("`lm nbest`, the same", "lm nbest keyed --lm imported --threads 1", ["rnnlm"], line)
    ours = timed(f"{LOGLIN} lm sample --lm imported --count {len(lines_of('test'))}")
    tokens = len(ours.stdout.split()) + ours.stdout.count("\n")
    theirs = timed(f"rnnlm -rnnlm rnnlm.bin -gen {tokens}")
    yield compare(f"`lm sample`, {tokens:,} words", ours, "`rnnlm`", theirs)


def two_threads(bench: Bench) -> Rows:
    write_texts(bench)
    one, two = (train(f"train --valid valid --output {n}.lm --epochs 1", n)[1] for n in (1, 2))
    quality = f"perplexity {two['validation_perplexity']:.1f}; {one['validation_perplexity']:.1f}"
    yield row(
        "`lm train`, default sizes, two threads", two["speed"], "one thread", one["speed"], "words/s", quality
    )


def many_words(bench: Bench) -> Rows:
    types = MILLION // bench.every()
    write_many_words("text", types, types)
    write("few", lines_of("text")[:100])
    timing, ours = train("text --valid few --output model --hidden 128 --epochs 0.1")
    job = f"`lm train`, 128 units, {types:,} distinct words, synthetic"
    yield alone(job, figure(ours["speed"], "words/s"), peak=f"{timing.peak_mb:,.0f}")


def default_model(bench: Bench) -> Rows:
    need("rnnlm")
    write_texts(bench)
    ours, _ = train("train --valid valid --output model")
    run(f"{LOGLIN} ngram train train --order 5 --output kn5.bin")
    single, mixed = perplexity("test --lm model"), perplexity("test --lm model --lm kn5.bin --tune valid")
    theirs = run(f"{RNNLM} -hidden 200 -train train -valid valid -rnnlm rnnlm200")
    their_score = float(run("rnnlm -rnnlm rnnlm200 -test test").stdout.split()[-1])
    quality = f"test perplexity {single:.1f} ({mixed:.1f} with a 5-gram); {their_score:.1f}"
    yield compare("`lm train`, default options", ours, "`rnnlm`, 200 units", theirs, quality)


JOBS = [words_a_second, beside_pytorch, time_to_perplexity, scoring]
FULL_JOBS = [two_threads, many_words, default_model]
