"""Rescoring

On the GMM's dev lattices. Both sides take the old model out and put the new one in.
"""

import json
import random
import re
import time
from collections import Counter
from itertools import chain
from pathlib import Path
from shlex import quote

from benchmarks.harness import LOGLIN, Rows, Timing, alone, compare, figure, need, race, run, timed
from benchmarks.inputs import GMM, GRAMMAR, UNKNOWN, WORDS, Bench, stored_lattices, write
from loglin import RescoreOptions, RescoringModels, rescore_lattices
from loglin.kaldi.symbols import read_symbols
from loglin.lattice.archive import read_lattices
from loglin.lattice.paths import best_path, state_times
from loglin.lm.load import load_model
from loglin.scoring.sweep import sweep_lattices
from loglin.scoring.wer import count_errors, read_transcripts

FIRST_PASS = f"--words {WORDS} --old-lm {GRAMMAR} {UNKNOWN} --threads 1"
RESCORE = f"lattice rescore ark:lat ark:ours {FIRST_PASS}"
RNNLM_SHARE = 0.5  # of the first-pass model's cost that the network replaces, as in Kaldi's scripts
UNKNOWN_SHARE = 1e-4
UNPRUNED = "--beam 1000 --merge-order 4 --max-arcs 50000000"  # the search of lattice-lmrescore-rnnlm
BOOSTED, RARE = 1000, 20  # words in the list, and their most occurrences in the LM text


def without_old_model(share: float) -> str:
    return (
        f"lattice-lmrescore --lm-scale=-{share} ark:lat 'fstproject --project_type=output {GRAMMAR}|' ark:-"
    )


def wer(archive: str) -> float:
    references = read_transcripts("ref", {"<OOV>"})
    sweep = sweep_lattices(read_lattices(f"ark:{archive}"), references, read_symbols(WORDS), ignore={"<OOV>"})
    return min(scores.total.wer for scores in sweep.values())


def error_rates(*_: Timing) -> str:
    return f"WER {wer('ours'):.2f}; {wer('theirs'):.2f}"


def to_const_arpa(arpa: Path | str, carpa: str) -> str:
    """`build_const_arpa_lm.sh`, with awk for its Perl. Words become ids, and <unk>, which has none, goes."""
    to_ids = (
        'NR == FNR {id[$1] = $2; next} /^\\\\[0-9]-grams/ {n++} /^ngram 1=/ {$2 = "1=" substr($2, 3) - 1} '
        "n && NF > n {if (!($2 in id)) next; for (i = 2; i <= n + 1; i++) $i = id[$i]} {print}"
    )
    begin, end, unknown = map(read_symbols(WORDS).ids.get, ("<s>", "</s>", "<OOV>"))
    symbols = f"--bos-symbol={begin} --eos-symbol={end} --unk-symbol={unknown}"
    return f"awk {quote(to_ids)} {WORDS} {arpa} | arpa-to-const-arpa {symbols} - {carpa}"


def const_arpa(bench: Bench) -> Path:
    """The recipe's 4-gram."""
    train = f"{LOGLIN} ngram train lm/train.txt.gz --vocab lm/vocab.txt {UNKNOWN} --output kn4.arpa"
    line = f"{train} && {LOGLIN} ngram compile kn4.arpa --words {WORDS} --output kn4.carpa"
    return bench.cached("kn4.carpa", line)


def ngram(bench: Bench) -> Rows:
    """Ours is exact. Kaldi's fastest rescorer prunes, here at the best LM weight, which is 15."""
    count, carpa = stored_lattices("dev", bench.every()), const_arpa(bench)
    pruned = f"lattice-lmrescore-pruned --acoustic-scale=0.0667 --add-const-arpa {GRAMMAR} {carpa} ark:lat"
    run(f"{LOGLIN} ngram compile lm/tg_pruned.arpa.gz --words {WORDS} --output old.carpa")
    program = "lattice-lmrescore-const-arpa"  # it takes the old model out faster than lattice-lmrescore does
    exact = f"{program} --lm-scale=-1 ark:lat old.carpa ark:- | {program} ark:- {carpa}"
    job = f"`lattice rescore` with the 4-gram as `G.carpa`, {count} lattices"
    for old, peer, line in ("old.carpa", program, exact), (GRAMMAR, "lattice-lmrescore-pruned", pruned):
        yield race(job, f"{RESCORE} --old-lm {old} --lm {carpa}", [peer], f"{line} ark:theirs", error_rates)


def boost(bench: Bench) -> Rows:
    """The list has the references' rare words, and others as rare. The LM weight is fixed."""
    symbols, model = read_symbols(WORDS), bench.trained("lm/ngram.bin")
    counts = Counter(Path(bench.text()).read_text().split())
    rare = [word for word in symbols.words if 0 < counts[word] <= RARE]
    for part in "dev", "test":
        stored_lattices(part, bench.every())
        references = read_transcripts("ref", {"<OOV>"})
        said = set(rare).intersection(chain(*references.values()))
        others = random.Random(0).sample([word for word in rare if word not in said], BOOSTED - len(said))
        write("boost", (f"{word}\n" for word in [*sorted(said), *others]))
        line = f"{LOGLIN} {RESCORE} --lm {model}"
        for name, options in ("with", "--boost boost"), ("without", ""):
            timing, hits, errors = timed(f"{line} {options}"), 0, 0
            for key, lattice in read_lattices("ark:ours"):
                words = [
                    word for word in best_path(lattice, 1 / 15, 0.5).spelled(symbols.words) if word != "<OOV>"
                ]
                hits += sum(
                    n for word, n in (Counter(words) & Counter(references[key])).items() if word in said
                )
                errors += count_errors(references[key], words).errors
            tokens = list(chain(*references.values()))
            recall, rate = 100 * hits / sum(word in said for word in tokens), 100 * errors / len(tokens)
            job = f"the 4-gram {name} `--boost`, {BOOSTED:,} rare words, of which {part} has {len(said)}"
            yield alone(job, figure(timing.cpu_seconds, "s"), f"recall {recall:.1f}, WER {rate:.2f}")


def rnnlm(bench: Bench) -> Rows:
    """The model: one pass over every 20th line of the text (600,000 words), 100 units, 20M hash slots."""
    need("rnnlm", "lattice-lmrescore-rnnlm")
    count = stored_lattices("dev", bench.every(3))
    shape = "-hidden 100 -class 150 -bptt 4 -bptt-block 10 -direct 20 -direct-order 4 -independent -binary"
    train = f"rnnlm -train {bench.text(20)} -one-iter -rnnlm small.rnnlm {shape} -rand-seed 1"
    model = bench.cached("small.rnnlm", train)
    run(f"{LOGLIN} lm import {model} --output small.lm")
    known = load_model("small.lm", "<OOV>")
    lacking = [word for word in read_symbols(WORDS).words if word not in known]
    write("unk.probs", ["<OOV> 1.0\n", *(f"{word} {UNKNOWN_SHARE}\n" for word in lacking)])
    options = f"--lm-scale={RNNLM_SHARE} --max-ngram-order=4 --unk-symbol='<OOV>'"
    peer = f"lattice-lmrescore-rnnlm {options} ark:unk.probs {WORDS} ark:- {model} ark:theirs"
    theirs = timed(f"{without_old_model(RNNLM_SHARE)} | {peer}")
    line = f"{LOGLIN} {RESCORE} --lm small.lm --lm-scale {RNNLM_SHARE} --unknown-share {UNKNOWN_SHARE}"
    for name, search in ("both unpruned", UNPRUNED), ("pruned against unpruned", ""):
        job = f"`lattice rescore` with a small RNNME of rnnlm's, {count} lattices, {name}"
        ours = timed(f"{line} {search}")
        yield compare(job, ours, "`lattice-lmrescore`, `lattice-lmrescore-rnnlm`", theirs, error_rates())


def recipe_models(bench: Bench) -> str:
    return f"--lm {bench.trained('lm/rnnme.lm')} --lm {bench.trained('lm/ngram.bin')}"


def mixture(bench: Bench) -> Rows:
    count, line = stored_lattices("dev", bench.every()), f"{LOGLIN} {RESCORE} {recipe_models(bench)}"
    ours = timed(line)
    speech = sum(state_times(lattice)[-1] for _, lattice in read_lattices("ark:lat")) / 100
    quality = f"WER {wer('ours'):.2f}, at {speech / ours.cpu_seconds:,.0f} times real time"
    job = f"`lattice rescore` with the recipe's RNNME and 4-gram at equal weights, {count} lattices"
    yield alone(job, figure(ours.cpu_seconds, "s"), quality, f"{ours.peak_mb:,.0f}")


def hugging_face(bench: Bench) -> Rows:
    """The manual's example, on one thread."""
    import torch

    torch.set_num_threads(1)
    page = "".join(
        path.read_text(encoding="utf-8") for path in Path(__file__).parents[1].glob("docs/**/*.md")
    )
    exec(re.findall(r"(?ms)^def hugging_face.*?^    return \w+$", page)[0], names := {})
    count, ngram = stored_lattices("dev", bench.every()), bench.trained("lm/ngram.bin")
    run(f"{LOGLIN} {RESCORE.replace('ark:ours', 'ark:theirs')} --lm {ngram}")
    models = RescoringModels(
        WORDS, ngram, [names["hugging_face"]("distilbert/distilgpt2"), ngram], unknown="<OOV>"
    )
    began = time.process_time()
    rescore_lattices(
        "ark:theirs", "ark:ours", models, RescoreOptions(weights=(0.4, 0.6), nbest=10, threads=1)
    )
    quality = f"WER {wer('ours'):.2f}, from {wer('theirs'):.2f}"
    job = f"distilgpt2 and the 4-gram on the 10 best of each of {count} lattices"
    yield alone(job, figure(time.process_time() - began, "s"), quality)


def tune(bench: Bench) -> Rows:
    arguments = f"data/dev {GMM}/decode_dev {FIRST_PASS} {recipe_models(bench)} --json"
    ours = run(f"{LOGLIN} lattice tune {arguments}")
    quality = f"WER {json.loads(ours.stdout)['dev_wer']:.2f}"
    yield alone(
        "`lattice tune` with those two", figure(ours.cpu_seconds, "s"), quality, f"{ours.peak_mb:,.0f}"
    )


JOBS = [ngram, boost, rnnlm, mixture]
FULL_JOBS = [tune, hugging_face]
