"""RNNME training and scoring on Penn Treebank, beside rnnlm and faster-rnnlm. One thread unless said.

Needs the `treebank` package. `--full` takes about eight minutes more.
"""

import json
import re
import time
from pathlib import Path

import numpy as np
import treebank

from benchmarks.harness import LOGLIN, Timing, benchmark, found, row, run
from loglin.lm.rnnme import Rnnme

FEATURES = "-direct 100 -direct-order 4"
RNNLM = f"rnnlm -class 100 -bptt 4 -bptt-block 10 {FEATURES} -independent -binary -rand-seed 1"
TREE = f"faster-rnnlm -hidden-type sigmoid -threads 1 -bptt 4 -bptt-skip 10 {FEATURES}"
NCE = f"{TREE} -nce 20"
LIKE_THE_PEERS = "--cell sigmoid --classes 100 --table 100 --order 4 --dropout 0 --feature-dropout 0"
QUICK = "--hidden 128 --epochs 1 --dropout 0"


def write_texts(directory: Path) -> None:
    lines = {name: treebank.penn[name].rstrip("\n").split("\n") for name in ("train", "valid", "test")}
    lines |= {
        "third": lines["valid"][::3],
        "few": lines["valid"][:5],
        "tests": lines["test"] * 6,
        "small": lines["train"][:230],
    }
    for name, text in lines.items():
        (directory / name).write_text("\n".join(text) + "\n")


def train(directory: Path, arguments: str, threads: int = 1) -> tuple[Timing, dict]:
    """The result has the model's description, and the speed of its last epoch."""
    timing = run(f"{LOGLIN.removesuffix(' -q')} lm train {arguments} --threads {threads} --json", directory)
    speed = re.findall(r"([\d,]+) words a second", timing.stderr)[-1].replace(",", "")
    return timing, json.loads(timing.stdout) | {"speed": float(speed)}


def perplexity(directory: Path, arguments: str) -> tuple[Timing, dict]:
    timing = run(f"{LOGLIN} lm perplexity {arguments} --threads 1 --json", directory, repeats=2)
    return timing, json.loads(timing.stdout)


def alone(job: str, figure: str, note: str = "") -> None:
    print(f"| {job} | {figure} | | | | {note} |", flush=True)


def words_a_second(directory: Path, hidden: int, full: bool) -> None:
    """Each tool's own report of its speed in the first epoch, which leaves out its start and validation."""
    sizes = f"{LIKE_THE_PEERS} --hidden {hidden}"
    _, ours = train(directory, f"train --valid few --output sigmoid{hidden} {sizes} --epochs 0.5")
    job = f"training, sigmoid {hidden} with hashed features"
    thousands = r"Epoch  1 [^\r\n]*?([\d.]+) Kwords"
    peers = [
        ("rnnlm", f"{RNNLM} -debug 2", r"Words/sec: ([\d.]+)", 1, 4 + hidden / 160),
        ("faster-rnnlm NCE 20", NCE, thousands, 1000, 4),
    ]
    if full:
        peers.append(("faster-rnnlm, hierarchical softmax", TREE, thousands, 1000, 4))
    for name, command, pattern, unit, seconds in peers:
        if found(command.split()[0]):
            line = f"{command} -train train -valid few -hidden {hidden} -rnnlm partial"
            while not (speeds := re.findall(pattern, watch(directory, line, seconds))) and seconds < 60:
                seconds *= 2
            if speeds:
                row(job, ours["speed"], name, unit * float(speeds[-1]), unit="words/s")
            else:
                alone(job, f"{ours['speed']:,.0f} words/s", f"{name} reported no speed")


def watch(directory: Path, line: str, seconds: float) -> str:
    return run(f"rm -f partial*; timeout {seconds} {line} 2>&1 || true", directory).stdout


def time_to_perplexity(directory: Path, valid: str) -> None:
    """The peer's training alone, until within 1 % of its best, against the whole of our command."""
    log = run(f"{NCE} -train train -valid {valid} -hidden 100 -rnnlm nce", directory).stderr
    bits, seconds = np.array(re.findall(r"valid: +([\d.]+) +elapsed: ([\d.]+)s", log), float).T
    timing, ours = train(directory, f"train --valid {valid} --output quick {QUICK}")
    reached, target = ours["validation_perplexity"], 2 ** bits.min()
    if reached > target:
        raise SystemExit(f"loglin reached only {reached:.1f}, and the peer {target:.1f}")
    text = "all" if valid == "valid" else "a third"
    note = f"{reached:.1f} against {target:.1f}, on {text} of the validation text; `{QUICK}`"
    peer_seconds = seconds[: np.argmax(2**bits <= 1.01 * target) + 1].sum()  # its last epochs gain little
    job = "time to within 1 % of the peer's best perplexity"
    row(job, timing.seconds, "faster-rnnlm NCE 20, hidden 100", peer_seconds, note)


def scoring(directory: Path) -> None:
    """One rnnlm file. The time for five sentences is taken off both sides, as that of loading."""
    run(f"{LOGLIN} lm export sigmoid100 --output rnnlm.bin", directory)
    run(f"{LOGLIN} lm import rnnlm.bin --output imported", directory)
    (ours, result), (our_start, _) = (
        perplexity(directory, f"{text} --lm imported") for text in ("tests", "few")
    )
    theirs, their_start = (
        run(f"rnnlm -rnnlm rnnlm.bin -test {text}", directory, repeats=2) for text in ("tests", "few")
    )
    speeds = [
        result["tokens"] / (whole.seconds - start.seconds)
        for whole, start in ((ours, our_start), (theirs, their_start))
    ]
    note = f"perplexity {result['perplexity']:.2f} against {float(theirs.stdout.split()[-1]):.2f}"
    row("scoring an rnnlm model, hidden 100", speeds[0], "rnnlm", speeds[1], note, "words/s")
    began = time.perf_counter()
    Rnnme.load(directory / "imported").score("the")
    note = f"opening it in Python takes {1000 * (time.perf_counter() - began):.0f} ms"
    row(
        "five sentences with that model, whole command", our_start.seconds, "rnnlm", their_start.seconds, note
    )


def two_threads(directory: Path) -> None:
    one, two = (train(directory, "train --valid valid --output lstm --epochs 1", n)[1] for n in (1, 2))
    note = f"perplexity {two['validation_perplexity']:.1f} against {one['validation_perplexity']:.1f}"
    row("training, default sizes, two threads", two["speed"], "one thread", one["speed"], note, "words/s")


def one_sentence_at_a_time(directory: Path) -> None:
    model, sentences = Rnnme.load(directory / "lstm"), (directory / "test").read_text().splitlines()[:1000]
    began = time.perf_counter()
    for sentence in sentences:
        model.score(sentence)
    milliseconds = 1000 * (time.perf_counter() - began) / len(sentences)
    alone("`model.score(sentence)` in Python, default sizes", f"{milliseconds:.2f} ms")


def small_text(directory: Path) -> None:
    timing, _ = train(directory, "small --valid few --output small.lm")
    command = RNNLM.replace("-direct 100", "-direct 1")
    theirs = run(f"{command} -hidden 64 -train small -valid few -rnnlm small.bin", directory)
    row("training on 5,000 words, whole command", timing.seconds, "rnnlm, hidden 64", theirs.seconds)


def million_words(directory: Path) -> None:
    random = np.random.default_rng(0)
    ids = random.permutation(np.append(np.arange(10**6), random.zipf(1.2, 10**6) % 10**6)).reshape(-1, 20)
    np.savetxt(directory / "million", ids, "w%d")
    np.savetxt(directory / "million few", ids[:100], "w%d")
    timing, ours = train(
        directory, "million --valid 'million few' --output million.lm --hidden 128 --epochs 0.1"
    )
    note = f"{timing.seconds:.0f} s for 0.1 epochs with clustering; {timing.peak_mb:,.0f} MB"
    alone("training, a million distinct words, hidden 128", f"{ours['speed']:,.0f} words/s", note)


def default_model(directory: Path) -> None:
    timing, _ = train(directory, "train --valid valid --output default")
    run(f"{LOGLIN} ngram train train --order 5 --output kn5.bin", directory)
    single = perplexity(directory, "test --lm default")[1]["perplexity"]
    mixed = perplexity(directory, "test --lm default --lm kn5.bin --tune valid")[1]["perplexity"]
    theirs = run(f"{RNNLM} -hidden 200 -train train -valid valid -rnnlm rnnlm200", directory)
    their_score = float(run("rnnlm -rnnlm rnnlm200 -test test", directory).stdout.split()[-1])
    sizes = [(directory / name).stat().st_size / 1e6 for name in ("default", "rnnlm200")]
    note = f"test perplexity {single:.1f} ({mixed:.1f} with KN5) against {their_score:.1f}; "
    note += f"{sizes[0]:.0f} MB against {sizes[1]:.0f}"
    row(
        "training with default options",
        timing.cpu_seconds,
        "rnnlm, hidden 200",
        theirs.cpu_seconds,
        note,
        "CPU-s",
    )


def main() -> None:
    full_help = (
        "add the hierarchical softmax, validate on all text, and train both default models to their ends"
    )
    with benchmark(
        __doc__, lambda parser: parser.add_argument("--full", action="store_true", help=full_help)
    ) as arguments:
        directory = arguments.scratch
        write_texts(directory)
        for hidden in (100, 320, 640):
            words_a_second(directory, hidden, arguments.full)
        if found("faster-rnnlm"):
            time_to_perplexity(directory, "valid" if arguments.full else "third")
        if found("rnnlm"):
            scoring(directory)
            small_text(directory)
        two_threads(directory)
        one_sentence_at_a_time(directory)
        million_words(directory)
        if arguments.full and found("rnnlm"):
            default_model(directory)


if __name__ == "__main__":
    main()
