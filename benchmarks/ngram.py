"""N-grams

On libri's LM text, of 12 million words. `query` is timed with each way of loading its model,
and the fastest counts.
"""

import filecmp
import json
import re
import time
from pathlib import Path

import numpy as np

from benchmarks.harness import Row, Rows, Timing, need, race, row, run, same
from benchmarks.inputs import UNKNOWN, Bench, lines_of
from loglin.lm.load import load_model

MILLION = 1_000_000


def query(arguments: str) -> list[str]:
    return [f"query -l {loading} {arguments}" for loading in ("lazy", "populate", "read")]


def query_perplexity(timing: Timing) -> float:
    return float(re.findall(r"including OOVs:\s+(\S+)", timing.stdout)[0])


def judged_by_kenlm(*_: Timing) -> str:
    lines = (f"query -v summary {name}.bin < lm/dev.txt" for name in ("ours", "theirs"))
    return "perplexity {:.2f}; {:.2f}".format(*(query_perplexity(run(line)) for line in lines))


def to_binary(job: str, text: Path | str, memory: str) -> Row:
    """Leaves ours.bin, theirs.bin and theirs.arpa."""
    need("query")
    return race(
        job,
        f"ngram train {text} --memory {memory} --output ours.bin --threads 1",
        ["lmplz", "build_binary"],
        f"lmplz -o 4 -S {memory} -T . --discount_fallback < {text} > theirs.arpa && "
        "build_binary theirs.arpa theirs.bin",
        judged_by_kenlm,
    )


def perplexity(job: str, text: Path | str, model: Path | str) -> Row:
    def both(ours: Timing, theirs: Timing) -> str:
        return f"perplexity {json.loads(ours.stdout)['perplexity']:.2f}; {query_perplexity(theirs):.2f}"

    arguments = f"lm perplexity {text} --lm {model} {UNKNOWN} --threads 1 --json"
    return race(job, arguments, ["query"], query(f"-v summary {model} < {text}"), both)


def estimate(bench: Bench) -> Rows:
    yield to_binary("`ngram train`, a 4-gram binary", bench.text(bench.every()), "2G")
    yield race(
        "`ngram compile`, from its ARPA file",
        "ngram compile theirs.arpa --output ours.bin --threads 1",
        ["build_binary"],
        "build_binary theirs.arpa theirs.bin",
        judged_by_kenlm,
    )


def score(bench: Bench) -> Rows:
    def same_scores(ours: Timing, theirs: Timing) -> str:
        first = [line.partition("\t")[0] for line in ours.stdout.splitlines()]
        gaps = np.array(first, float) - np.array(re.findall(r"Total: (\S+)", theirs.stdout), float)
        return f"scores within {abs(gaps).max():.1g}"

    text, model = bench.text(bench.every()), bench.trained("lm/ngram.bin")
    yield perplexity("`lm perplexity` of that text", text, model)
    arguments = f"lm score {text} --lm {model} {UNKNOWN} --threads 1"
    yield race(
        "`lm score` of its sentences",
        arguments,
        ["query"],
        query(f"-v sentence {model} < {text}"),
        same_scores,
    )


def in_python(bench: Bench) -> Rows:
    import kenlm

    path, sentences = bench.trained("lm/ngram.bin"), lines_of(bench.text(20))
    seconds, totals = [], []
    for model in load_model(path, "<OOV>"), kenlm.Model(str(path)):
        totals.append(sum(map(model.score, sentences)))  # and the pages are mapped
        began = time.process_time()
        sum(map(model.score, sentences))
        seconds.append(1e6 * (time.process_time() - began) / len(sentences))
    quality = same("scores", np.isclose(*totals, rtol=1e-6))
    yield row("`model.score(sentence)` in Python", seconds[0], "`kenlm.Model`", seconds[1], "µs", quality)


def arpa_files(bench: Bench) -> Rows:
    text = bench.text(bench.every())
    for job, ours, theirs in [
        ("a pruned 3-gram as ARPA", "--order 3 --prune 0,10,18", "-o 3 -S 2G --prune 0 10 18"),
        ("a 4-gram as ARPA, in 200 MB", "--memory 200M", "-o 4 -S 200M"),
    ]:
        yield race(
            f"`ngram train`, {job}",
            f"ngram train {text} {ours} --output ours.arpa --threads 1",
            ["lmplz"],
            f"lmplz {theirs} -T . < {text} > theirs.arpa",
            lambda *_: same("bytes", filecmp.cmp("ours.arpa", "theirs.arpa", shallow=False)),
        )


def write_many_words(name: str, types: int, repeats: int) -> None:
    """Each of `types` words once, and `repeats` more by Zipf's law."""
    random = np.random.default_rng(0)
    ids = random.permutation(np.append(np.arange(types), random.zipf(1.1, repeats) % types))
    np.savetxt(name, ids.reshape(-1, 20), "w%d")


def many_words(bench: Bench) -> Rows:
    types = MILLION // bench.every()
    write_many_words("text", types, 2 * types)
    yield to_binary(f"`ngram train`, {types:,} distinct words, synthetic", "text", "1G")


JOBS = [estimate, score, in_python]
FULL_JOBS = [arpa_files, many_words]
