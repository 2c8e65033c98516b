"""Tiny inputs

Here a command's time is nearly all start-up, of which the first row is the floor. A Python call pays it once.
"""

import sys

from benchmarks.decoding import decode_both
from benchmarks.harness import Rows, alone, figure, race, timed
from benchmarks.inputs import GMM, Bench, lines_of, stored_lattices, subset, write
from benchmarks.ngram import perplexity, to_binary


def floor(bench: Bench) -> Rows:
    python = timed(f"{sys.executable} -c 'import numpy'")
    yield alone("`python -c 'import numpy'`", figure(python.cpu_seconds, "s"), peak=f"{python.peak_mb:.0f}")


def speech(bench: Bench) -> Rows:
    bench.enter("an4")
    subset("test", 1000)
    yield decode_both("`decode`, one utterance of AN4", bench.an4_model(), f"{GMM}/graph")
    stored_lattices("test", 1000)
    line = "lattice-best-path ark:lat ark,t:-"
    yield race("`lattice best-path`, its lattice", "lattice best-path ark:lat", ["lattice-best-path"], line)


def text(bench: Bench) -> Rows:
    write("text", lines_of(bench.text(20))[:250])
    yield to_binary("`ngram train`, 250 sentences", "text", "100M")
    yield perplexity("`lm perplexity` of those, with libri's 4-gram", "text", bench.trained("lm/ngram.bin"))


JOBS = [floor, speech, text]
