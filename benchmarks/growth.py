"""Ten times the input

A growth of 10 is in proportion to the job. Start-up and the opening of models bring it below that.
"""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks.harness import LOGLIN, Rows, figure, run
from benchmarks.inputs import GMM, GRAMMAR, UNKNOWN, WORDS, Bench, lines_of, stored_lattices, subset, write
from loglin.kaldi.data import DataDir
from loglin.kaldi.matrix import matrix_writer
from loglin.lattice.archive import read_lattices, write_lattices

COLUMNS = ("job", "time", "at ten times the size", "growth", "peak MB")
ONE = "--threads 1"
SPELLED = f"--words {GMM}/graph/words.txt"


def grow(what: str, prepare: Callable[[int], object], commands: dict[str, str]) -> Rows:
    """`prepare(factor)` writes the inputs of the commands, which run in their order."""
    timings = []
    for factor in (1, 10):
        prepare(factor)
        timings.append([run(f"{LOGLIN} {name} {arguments}") for name, arguments in commands.items()])
    for name, small, large in zip(commands, *timings, strict=True):
        times = figure(small.cpu_seconds, "s"), figure(large.cpu_seconds, "s")
        growth = f"**{large.cpu_seconds / small.cpu_seconds:.1f}**"
        yield f"`{name}`, {what}", *times, growth, f"{small.peak_mb:,.0f}; {large.peak_mb:,.0f}"


def lattice_commands(bench: Bench, lattices: str, references: str) -> dict[str, str]:
    models = f"--old-lm {GRAMMAR} --lm {bench.trained('lm/ngram.bin')} {UNKNOWN}"
    return {
        "lattice copy": f"{lattices} ark,t:out",
        "lattice best-path": f"{lattices} {SPELLED}",
        "lattice nbest": f"{lattices} {SPELLED}",
        "lattice prune": f"{lattices} ark:out --beam 4",
        "lattice oracle": f"{lattices} {references} {SPELLED}",
        "lattice posteriors": f"{lattices} out",
        "lattice mbr": f"{lattices} {SPELLED} {ONE}",
        "lattice ctm": f"{lattices} {SPELLED} --model {GMM}/final.mdl {ONE}",
        "lattice draw": f"{lattices} {SPELLED}",
        "lattice rescore": f"{lattices} ark:out --words {WORDS} {models} {ONE}",
    }


def many_lattices(bench: Bench) -> Rows:
    count = stored_lattices("dev", bench.every())

    def prepare(factor: int) -> None:
        copies = ((f"{n}-{key}", lattice) for n in range(factor) for key, lattice in read_lattices("ark:lat"))
        write_lattices("ark:many", copies)
        write("text", (f"{n}-{line}" for n in range(factor) for line in lines_of("ref")))

    yield from grow(f"{count} lattices", prepare, lattice_commands(bench, "ark:many", "text"))


def many_utterances(bench: Bench) -> Rows:
    model = bench.trained("am")
    commands = {
        "am evaluate": f"{model} subset {GMM}_ali {ONE}",
        "am forward": f"{model} subset ark:/dev/null {ONE}",
        "am align": f"{model} data/lang subset ali {ONE}",
    }
    what = f"{subset('train', 50 * bench.every())} utterances"
    yield from grow(what, lambda factor: subset("train", 50 * bench.every() // factor), commands)


def one_long_utterance(bench: Bench) -> Rows:
    """Dev utterances joined into one."""
    count = 50 // bench.every()
    features, texts = list(DataDir("data/dev").features()), DataDir("data/dev").transcripts()

    def prepare(factor: int) -> None:
        chosen = (2 * features)[: count * factor]
        joined = np.concatenate([matrix for _, matrix in chosen])
        Path("long").mkdir(exist_ok=True)
        write("long/utt2spk", ["long long\n"])
        write("long/text", ["long ", " ".join(word for key, _ in chosen for word in texts[key]), "\n"])
        with matrix_writer("ark,scp:long/feats.ark,long/feats.scp") as write_matrix:
            write_matrix("long", joined)
        with matrix_writer("ark,scp:long/cmvn.ark,long/cmvn.scp") as write_matrix:
            write_matrix("long", np.array([[*joined.sum(0), len(joined)], [*(joined**2).sum(0), 0]]))

    model, minutes = bench.trained("am"), sum(len(matrix) for _, matrix in features[:count]) / 6000
    commands = {
        "am align": f"{model} data/lang long ali {ONE}",
        "decode": f"{model} {bench.graph()} long decode {ONE}",
        "score": f"long {GMM}/graph decode {ONE}",
        **lattice_commands(bench, "ark:decode/lat.1.gz", "long/text"),
    }
    yield from grow(f"one utterance of {minutes:.1f} minutes", prepare, commands)


def much_text(bench: Bench) -> Rows:
    lines, model = lines_of(bench.text(bench.every())), f"--lm {bench.trained('lm/ngram.bin')} {UNKNOWN}"

    def prepare(factor: int) -> None:
        write("text", lines[:: 10 // factor])
        write("keyed", (f"u{number} {line}" for number, line in enumerate(lines[:: 10 // factor])))

    commands = {
        "ngram train": f"text --output lm.bin {ONE}",
        "lm select": f"text --valid lm/dev.txt --output chosen {UNKNOWN} {ONE}",
        "lm perplexity": f"text {model} {ONE}",
        "lm score": f"text {model} {ONE}",
        "lm nbest": f"keyed {model} {ONE}",
        "wer": "keyed keyed --replications 100",
    }
    yield from grow(f"{len(lines) // 10:,} sentences", prepare, commands)


JOBS = [many_lattices, many_utterances, one_long_utterance, much_text]
