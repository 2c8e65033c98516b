"""Merging, pruning and compiling n-grams

On a 4-gram of every fourth sentence of libri's LM text, or of all under `--full`. Every job goes from ARPA
files to a file. Perplexities are on the dev set's transcripts, by `lm perplexity`.
"""

import json
import re
from pathlib import Path

from benchmarks.harness import LOGLIN, Rows, Timing, need, race, run
from benchmarks.inputs import UNKNOWN, WORDS, Bench, lines_of, stored_lattices, write
from benchmarks.rescoring import to_const_arpa, wer, without_old_model

FIRST_PASS_NGRAMS = 202_986


def model(bench: Bench, name: str = "whole", rule: str = "1") -> Path:
    """Of the lines that an awk condition picks. Its words are those that they have."""
    text, arpa = bench.text(bench.every(4)), f"{name}-{bench.every(4)}.arpa"
    return bench.cached(arpa, f"awk '{rule}' {text} | {LOGLIN} ngram train - {UNKNOWN} --output {arpa}")


def perplexity(*models: Path | str, kind: str = "perplexity") -> float:
    write("dev", (line.partition(" ")[2] for line in lines_of("data/dev/text")))
    named = " ".join(f"--lm {each}" for each in models)
    return json.loads(run(f"{LOGLIN} lm perplexity dev {named} {UNKNOWN} --json").stdout)[kind]


def size(arpa: str) -> int:
    with open(arpa) as file:
        return sum(map(int, re.findall(r"ngram +\d+= *(\d+)", file.read(500))))


def pruned_models(*_: Timing) -> str:
    return "; ".join(f"perplexity {perplexity(each):.1f} with {size(each):,}" for each in ("ours", "theirs"))


def prune(bench: Bench) -> Rows:
    arpa, job = model(bench), "`ngram prune`, to the first-pass model's size"
    arguments = f"ngram prune {arpa} --size {FIRST_PASS_NGRAMS} --output ours --threads 1"
    shrink = f"ngramshrink --method=relative_entropy --target_number_of_ngrams={FIRST_PASS_NGRAMS}"
    line = f"ngramread --ARPA {arpa} | {shrink} | ngramprint --ARPA > theirs"
    yield race(job, arguments, ["ngramread", "ngramshrink", "ngramprint"], line, pruned_models)


def prune_beside_irstlm(bench: Bench) -> Rows:
    """IRSTLM needs a sorted file and a threshold. Neither the sorting nor the search for one is timed."""
    need("prune-lm", "sort-lm.pl")
    arpa = model(bench)
    ordered = bench.cached(
        f"sorted-{arpa.name}", f"LC_ALL=C sort-lm.pl -ilm {arpa} -olm sorted-{arpa.name} -tmpdir ."
    )
    threshold = 1e-6
    for _ in range(2):  # the size is about inversely proportional to it
        run(f"prune-lm --threshold={threshold:.10f} {ordered} theirs")
        threshold *= size("theirs") / FIRST_PASS_NGRAMS
    line = f"prune-lm --threshold={threshold:.10f} {ordered} theirs"
    run(line)
    arguments = f"ngram prune {arpa} --size {size('theirs')} --output ours --threads 1"
    yield race("`ngram prune`, to the peer's size", arguments, ["prune-lm"], line, pruned_models)


def merge(bench: Bench) -> Rows:
    half = len(lines_of(bench.text(bench.every(4)))) // 2
    first, second = model(bench, "first", f"NR <= {half}"), model(bench, "second", f"NR > {half}")

    def perplexities(*_: Timing) -> str:
        """A model shares its unknown word with the words that it lacks, and OpenGrm's does not."""
        ours, theirs = (perplexity(each, kind="perplexity_known") for each in ("ours", "theirs"))
        whole = f"with unknown words {perplexity('ours'):.1f}; {perplexity('theirs'):.1f}"
        return (
            f"perplexity {ours:.1f}; {theirs:.1f}; {whole}, and the mixture's {perplexity(first, second):.1f}"
        )

    yield race(
        "`ngram merge`, models of the text's two halves",
        f"ngram merge --lm {first} --lm {second} --output ours --threads 1",
        ["ngramread", "ngrammerge", "ngramprint"],
        f"ngramread --ARPA {first} > a.fst && ngramread --ARPA {second} > b.fst && "
        "ngrammerge --method=model_merge --alpha=0.5 --beta=0.5 --normalize a.fst b.fst | "
        "ngramprint --ARPA > theirs",
        perplexities,
    )


def compile_for_kaldi(bench: Bench) -> Rows:
    """Kaldi rescores some lattices with each side's file."""
    arpa, _ = model(bench), stored_lattices("dev", bench.every(10))

    def rescored_by(program: str, form: str) -> str:
        for side in "ours", "theirs":
            run(f"{without_old_model(1)} | {program} ark:- {form.format(side)} ark:{side}")
        return f"WER {wer('ours'):.2f}; {wer('theirs'):.2f}"

    yield race(
        "`ngram compile`, to `G.fst`",
        f"ngram compile {arpa} --words {WORDS} --output ours.fst --threads 1",
        ["arpa2fst"],
        f"arpa2fst --disambig-symbol=#0 --read-symbol-table={WORDS} {arpa} theirs.fst",
        lambda *_: rescored_by("lattice-lmrescore", "'fstproject --project_type=output {}.fst|'"),
    )
    yield race(
        "`ngram compile`, to `G.carpa`",
        f"ngram compile {arpa} --words {WORDS} --output ours.carpa --threads 1",
        ["awk", "arpa-to-const-arpa"],
        to_const_arpa(arpa, "theirs.carpa"),
        lambda *_: rescored_by("lattice-lmrescore-const-arpa", "{}.carpa"),
    )


JOBS = [prune, prune_beside_irstlm, merge, compile_for_kaldi]
