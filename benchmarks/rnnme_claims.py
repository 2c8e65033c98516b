"""Three claims of Mikolov et al. (ASRU 2011) on `libri`: hidden size, table size and the order of the text.

Perplexity and WER are those of the dev set; lm/dev.txt validates, selects and tunes the mixture.
"""

import argparse
import gzip
import json
import tempfile
from pathlib import Path

from benchmarks.harness import LOGLIN, run


class Experiment:
    def __init__(self, libri: Path, scratch: Path, every: int, epochs: float) -> None:
        self.libri, self.scratch, self.epochs = libri, scratch, epochs
        with gzip.open(libri / "lm/train.txt.gz", "rt") as text:
            (scratch / "text").write_text("".join(text.readlines()[::every]))
        transcripts = (libri / "data/dev/text").read_text().splitlines(keepends=True)
        (scratch / "dev").write_text("".join(line.split(" ", 1)[1] for line in transcripts))
        self.words = f"--vocab {libri}/lm/vocab.txt --unknown '<OOV>'"
        self.loglin(f"ngram train text --output kn4.bin {self.words}")

    def loglin(self, arguments: str) -> str:
        return run(f"{LOGLIN} {arguments}", self.scratch).stdout

    def perplexity(self, models: str) -> dict:
        return json.loads(self.loglin(f"lm perplexity dev {models} --unknown '<OOV>' --json"))

    def wer(self, models: str) -> float:
        libri = self.libri
        first_pass = f"--words {libri}/data/lang/words.txt --old-lm {libri}/data/lang_test/G.fst"
        self.loglin(
            f"lattice rescore {libri}/exp/tri2b/decode_dev new {first_pass} {models} --unknown '<OOV>'"
        )
        return json.loads(self.loglin(f"score {libri}/data/dev {libri}/exp/tri2b/graph new --json"))["wer"]

    def row(self, name: str, options: str, text: str = "text", with_wer: bool = False) -> None:
        valid, both = self.libri / "lm/dev.txt", "--lm model --lm kn4.bin"
        options += f" --epochs {self.epochs} --dropout 0.05 --threads 1"
        self.loglin(f"lm train {text} --valid {valid} --output model {self.words} {options}")
        alone, mixed = self.perplexity("--lm model"), self.perplexity(f"{both} --tune {valid}")
        wer = (
            f"{self.wer(both + ' --weights ' + ','.join(map(str, mixed['weights']))):.2f}" if with_wer else ""
        )
        print(f"| {name} | {alone['perplexity']:.1f} | {mixed['perplexity']:.1f} | {wer} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds corpora/libri")
    parser.add_argument("--work", help=argparse.SUPPRESS)  # `python -m benchmarks` gives it to all
    parser.add_argument("--every", type=int, default=4, help="train on every Nth sentence")
    parser.add_argument("--epochs", type=float, default=2)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        libri = arguments.data.resolve() / "corpora/libri"
        experiment = Experiment(libri, Path(scratch), arguments.every, arguments.epochs)
        print("| model | perplexity | with KN4 | WER % with KN4 |\n|---|---|---|---|")
        ngram = "--lm kn4.bin"
        print(f"| KN4 | {experiment.perplexity(ngram)['perplexity']:.1f} | | {experiment.wer(ngram):.2f} |")
        experiment.row("table alone", "--hidden 0", with_wer=True)
        for hidden in (32, 128, 384):
            experiment.row(f"hidden {hidden}, no table", f"--hidden {hidden} --order 0", with_wer=True)
            experiment.row(f"hidden {hidden} and table", f"--hidden {hidden}", with_wer=True)
        for millions in (1, 10, 100):
            experiment.row(f"hidden 128, {millions} million slots", f"--hidden 128 --table {millions}")
        experiment.loglin(f"lm select text --valid {libri}/lm/dev.txt --output chosen {experiment.words}")
        experiment.row("hidden 128 and table, natural order", "--hidden 128 --no-shuffle")
        experiment.row("hidden 128 and table, selected and sorted", "--hidden 128 --no-shuffle", "chosen")


if __name__ == "__main__":
    main()
