"""Lattice rescoring beside Kaldi's, on the stored libri dev lattices: whole processes, one thread, CPU time.

    python -m benchmarks.rescoring --data DATA [--work RECIPE_WORK_DIR] [--models DIR]

The 4-gram (as a KenLM binary and as G.carpa) and a small rnnlm model are made first, unless --models has them
from an earlier run. --work adds the recipe's RNNME mixed equally with the 4-gram.
"""

import argparse
from pathlib import Path
from shlex import quote

from benchmarks.harness import LOGLIN, Timing, benchmark, found, row, run
from loglin.kaldi.symbols import read_symbols
from loglin.lattice.archive import read_lattices
from loglin.lattice.paths import best_path
from loglin.lm.load import load_model
from loglin.scoring.sweep import sweep_lattices
from loglin.scoring.wer import read_transcripts

UNKNOWN = "<OOV>"
SECONDS_OF_SPEECH = 2521.78
WORDS, GRAMMAR = "libri/data/lang/words.txt", "libri/data/lang_test/G.fst"
LATTICES = "'ark:gunzip -c libri/exp/tri2b/decode_dev/lat.*.gz|'"
RNNLM_SHARE = 0.5  # of the first-pass model's cost that the network replaces, as in Kaldi's scripts
UNKNOWN_SHARE = 1e-4


class Bench:
    """Runs lines in a scratch directory that has the links `libri` and `models`."""

    def __init__(self, arguments: argparse.Namespace) -> None:
        self.folder: Path = arguments.scratch
        (self.folder / "libri").symlink_to(arguments.data / "corpora/libri")
        models = (arguments.models or self.folder / "made").resolve()
        models.mkdir(parents=True, exist_ok=True)
        (self.folder / "models").symlink_to(models)
        self.symbols = read_symbols(self.folder / WORDS)

    def run(self, line: str, repeats: int = 1) -> Timing:
        return run(line, self.folder, repeats)

    def make(self, name: str, line: str) -> None:
        """Runs a line that writes `name`, unless an earlier run left that model."""
        if not (self.folder / "models" / name).exists():
            self.run(f"{line} && mv {name} models/")

    def rescore(self, output: str, options: str, repeats: int = 1) -> Timing:
        shared = f"--words {WORDS} --old-lm {GRAMMAR} --unknown '{UNKNOWN}' --threads 1"
        return self.run(f"{LOGLIN} lattice rescore {LATTICES} ark:{output} {shared} {options}", repeats)

    def kaldi(self, output: str, share: float, program: str) -> Timing:
        old = f"'fstproject --project_type=output {GRAMMAR}|'"
        return self.run(
            f"lattice-lmrescore --lm-scale=-{share} {LATTICES} {old} ark:- | {program} ark:{output}"
        )

    def wer(self, archive: str) -> float:
        references = read_transcripts(self.folder / "libri/data/dev/text", {UNKNOWN})
        sweep = sweep_lattices(
            read_lattices(self.folder / archive), references, self.symbols, ignore={UNKNOWN}
        )
        return min(scores.total.wer for scores in sweep.values())

    def best_costs(self, archive: str) -> list[float]:
        paths = (best_path(lattice, 0.1) for _, lattice in read_lattices(self.folder / archive))
        return [path.graph + 0.1 * path.acoustic for path in paths]

    def compare(self, job: str, ours: Timing, peer: str, theirs: Timing, more: str = "") -> None:
        note = f"WER {self.wer('ours'):.2f} against {self.wer('theirs'):.2f}; {more}"
        note += f"{ours.peak_mb:.0f} MB against {theirs.peak_mb:.0f}"
        row(job, ours.cpu_seconds, peer, theirs.cpu_seconds, note, "CPU-s")


def make_ngram(bench: Bench, name: str) -> None:
    options = f"--order 4 --vocab libri/lm/vocab.txt --unknown '{UNKNOWN}'"
    train = f"{LOGLIN} ngram train libri/lm/train.txt.gz {options} --output"
    if name.endswith(".bin"):
        bench.make(name, f"{train} {name}")
        return
    # arpa-to-const-arpa wants ids for words, and no <unk>, which is not in words.txt.
    to_ids = (
        'NR == FNR {id[$1] = $2; next} /^\\\\[0-9]-grams/ {n++} /^ngram 1=/ {$2 = "1=" substr($2, 3) - 1} '
        "n && NF > n {if (!($2 in id)) next; for (i = 2; i <= n + 1; i++) $i = id[$i]} {print}"
    )
    begin, end, unknown = (bench.symbols.ids[word] for word in ("<s>", "</s>", UNKNOWN))
    convert = f"arpa-to-const-arpa --bos-symbol={begin} --eos-symbol={end} --unk-symbol={unknown} - {name}"
    bench.make(name, f"{train} kn4.arpa && awk {quote(to_ids)} {WORDS} kn4.arpa | {convert} && rm kn4.arpa")


def ngram(bench: Bench) -> None:
    make_ngram(bench, "kn4.bin")
    make_ngram(bench, "kn4.carpa")
    theirs = bench.kaldi("theirs", 1, "lattice-lmrescore-const-arpa ark:- models/kn4.carpa")
    for form, name in (("KenLM binary", "kn4.bin"), ("G.carpa", "kn4.carpa")):
        ours = bench.rescore("ours", f"--lm models/{name}", repeats=2)
        gap = max(
            abs(a - b) for a, b in zip(bench.best_costs("ours"), bench.best_costs("theirs"), strict=True)
        )
        peer = "lattice-lmrescore, lattice-lmrescore-const-arpa"
        bench.compare(
            f"rescore with the 4-gram ({form})", ours, peer, theirs, f"best costs within {gap:.4f}; "
        )


def rnnlm(bench: Bench) -> None:
    """The model: one pass over every 20th line of the text (600,000 words), 100 units, 20M hash slots."""
    subset = (
        "NR == FNR {v[$1]; next} "
        'FNR % 20 == 0 {for (i = 1; i <= NF; i++) if (!($i in v)) $i = "<OOV>"; print}'
    )
    shape = "-hidden 100 -class 150 -bptt 4 -bptt-block 10 -direct 20 -direct-order 4 -independent -binary"
    bench.make(
        "small.rnnlm",
        f"gunzip -c libri/lm/train.txt.gz | awk {quote(subset)} libri/lm/vocab.txt - > subset.txt && "
        f"rnnlm -train subset.txt -one-iter -rnnlm small.rnnlm {shape} -rand-seed 1",
    )
    bench.run(f"{LOGLIN} lm import models/small.rnnlm --output small.lm")
    model = load_model(bench.folder / "small.lm", UNKNOWN)
    shares = [f"{word} {UNKNOWN_SHARE}\n" for word in bench.symbols.words if word not in model]
    (bench.folder / "unk.probs").write_text("".join([f"{UNKNOWN} 1.0\n", *shares]))
    ours = bench.rescore("ours", f"--lm small.lm --lm-scale {RNNLM_SHARE} --unknown-share {UNKNOWN_SHARE}", 2)
    program = f"lattice-lmrescore-rnnlm --lm-scale={RNNLM_SHARE} --max-ngram-order=4 --unk-symbol='{UNKNOWN}'"
    theirs = bench.kaldi("theirs", RNNLM_SHARE, f"{program} ark:unk.probs {WORDS} ark:- models/small.rnnlm")
    bench.compare("rescore with an rnnlm model", ours, "lattice-lmrescore, lattice-lmrescore-rnnlm", theirs)


def mixture(bench: Bench, work: Path) -> None:
    models = f"--lm {quote(str(work / 'lm/rnnme.lm'))} --lm {quote(str(work / 'lm/ngram.bin'))}"
    ours = bench.rescore("ours", models)
    wide = bench.rescore("theirs", f"{models} --beam 10 --merge-order 12 --max-arcs 500000")
    speed = f"{SECONDS_OF_SPEECH / ours.cpu_seconds:,.0f} times real time; "
    bench.compare("rescore with RNNME + 4-gram", ours, "itself at beam 10, merge order 12", wide, speed)


def main() -> None:
    def add_arguments(parser: argparse.ArgumentParser) -> None:
        parser.add_argument("--models", type=Path, help="where to keep the models between runs")
        parser.add_argument("--only", choices=["ngram", "rnnlm", "mixture"])

    with benchmark(__doc__, add_arguments) as arguments:
        bench = Bench(arguments)
        removal = "lattice-lmrescore", "fstproject"
        if arguments.only in (None, "ngram") and found(*removal, "lattice-lmrescore-const-arpa"):
            ngram(bench)
        if arguments.only in (None, "rnnlm") and found(*removal, "lattice-lmrescore-rnnlm", "rnnlm"):
            rnnlm(bench)
        if arguments.only in (None, "mixture") and arguments.work:
            mixture(bench, arguments.work)


if __name__ == "__main__":
    main()
