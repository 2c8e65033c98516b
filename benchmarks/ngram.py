"""N-gram estimation, conversion and scoring, beside KenLM's lmplz, build_binary and query."""

import filecmp
import json
import os
import re
from itertools import islice
from pathlib import Path

import numpy as np

from benchmarks.harness import LOGLIN, Timing, benchmark, found, row, run
from loglin.lm.vocabulary import read_word_list
from loglin.text import read_lines, split

TRAIN = f"{LOGLIN} ngram train"
MILLION = 1_000_000


def usage(ours: Timing, theirs: Timing) -> str:
    return (
        f"{ours.cpu_seconds:.1f} against {theirs.cpu_seconds:.1f} CPU-s; "
        f"{ours.peak_mb:.0f} against {theirs.peak_mb:.0f} MB"
    )


def write_texts(libri: Path) -> None:
    """Both tools get text that is already mapped to the vocabulary, since lmplz cannot map it."""
    known = set(read_word_list(libri / "lm/vocab.txt"))

    def mapped(line: str) -> str:
        return " ".join([word if word in known else "<OOV>" for word in split(line)]) + "\n"

    lines = [mapped(line) for _, line in read_lines(libri / "lm/train.txt.gz")]
    Path("libri.txt").write_text("".join(lines))
    Path("small.txt").write_text("".join(islice(lines, 250)))
    dev = (mapped(line.partition(" ")[2]) for _, line in read_lines(libri / "data/dev/text"))
    Path("dev.txt").write_text("".join(dev))
    random = np.random.default_rng(0)
    ids = random.permutation(np.append(np.arange(MILLION), random.zipf(1.1, 2 * MILLION) % MILLION))
    sentences = (" ".join(f"word{word}" for word in sentence) for sentence in ids.reshape(-1, 20).tolist())
    Path("million.txt").write_text("\n".join(sentences) + "\n")


def query_perplexity(timing: Timing) -> float:
    return float(re.findall(r"including OOVs:\s+(\S+)", timing.stdout)[0])


def to_binary(job: str, text: str, test: str, memory: str, repeats: int = 1) -> None:
    """Leaves ours.bin and theirs.bin; stock KenLM scores both."""
    ours = run(f"{TRAIN} {text} --memory {memory} --output ours.bin", repeats=repeats)
    lmplz = f"lmplz -o 4 -S {memory} -T . --discount_fallback < {text} > theirs.arpa"
    theirs = run(f"{lmplz} && build_binary theirs.arpa theirs.bin", repeats=repeats)
    scores = [query_perplexity(run(f"query -v summary {name}.bin < {test}")) for name in ("ours", "theirs")]
    note = f"perplexity {scores[0]:.2f} against {scores[1]:.2f}; {usage(ours, theirs)}"
    row(job, ours.seconds, "lmplz, build_binary", theirs.seconds, note)


def to_arpa(job: str, our_options: str, their_options: str) -> None:
    ours = run(f"{TRAIN} libri.txt {our_options} --output ours.arpa")
    theirs = run(f"lmplz {their_options} -T . < libri.txt > theirs.arpa")
    same = "the same bytes" if filecmp.cmp("ours.arpa", "theirs.arpa", shallow=False) else "THE FILES DIFFER"
    row(job, ours.seconds, "lmplz", theirs.seconds, f"{same}; {usage(ours, theirs)}")


def compile_and_score() -> None:
    ours = run(f"{LOGLIN} ngram compile theirs.arpa --output ours.bin")
    theirs = run("build_binary theirs.arpa theirs.bin")
    row("ARPA to binary, libri 4-gram", ours.seconds, "build_binary", theirs.seconds, usage(ours, theirs))
    ours = run(f"{LOGLIN} lm perplexity libri.txt --lm ours.bin --unknown '<OOV>' --json")
    theirs = run("query -v summary theirs.bin < libri.txt")
    note = f"perplexity {json.loads(ours.stdout)['perplexity']:.2f} against {query_perplexity(theirs):.2f}"
    row("4-gram perplexity of 12M words", ours.seconds, "query", theirs.seconds, note)


def main() -> None:
    with benchmark(__doc__) as arguments:
        if not found("lmplz", "build_binary", "query"):
            return
        os.chdir(arguments.scratch)
        write_texts(arguments.data / "corpora/libri")
        to_binary("libri text to a 4-gram binary", "libri.txt", "dev.txt", "2G")
        to_arpa("libri text to a pruned 3-gram", "--order 3 --prune 0,10,18", "-o 3 -S 2G --prune 0 10 18")
        to_arpa("libri text to a 4-gram ARPA in 200 MB", "--memory 200M", "-o 4 -S 200M")
        compile_and_score()
        to_binary("4-gram binary, a million word types (synthetic)", "million.txt", "million.txt", "1G")
        to_binary("4-gram binary, 250 sentences", "small.txt", "dev.txt", "100M", repeats=3)


if __name__ == "__main__":
    main()
