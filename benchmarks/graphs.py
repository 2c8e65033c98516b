"""Graphs

Both sides start from libri's `L_disambig.fst` and an ARPA file. The WERs are the log-linear model's.
"""

import json
from collections import Counter
from pathlib import Path

from benchmarks.harness import LOGLIN, Rows, Timing, alone, figure, race, run
from benchmarks.inputs import GMM, UNKNOWN, WORDS, Bench, lines_of, subset, write
from loglin.kaldi.fst import read_fst

ARPA = "lm/tg_pruned.arpa.gz"
NEW_WORDS = Path(__file__).with_name("new_words.txt")


def graph(bench: Bench) -> Rows:
    count = subset("dev", bench.every(18))

    def quality(*_: Timing) -> str:
        run(f"cp {WORDS} their_graph")
        arcs, rates = [], []
        for side in "our", "their":
            run(f"{LOGLIN} decode {bench.trained('am')} {side}_graph subset {side}s --threads 1")
            arcs.append(len(read_fst(f"{side}_graph/HCLG.fst").arcs) / 1e6)
            rates.append(json.loads(run(f"{LOGLIN} score subset {side}_graph {side}s --json").stdout)["wer"])
        return "{:.2f}; {:.2f} million arcs, WER of {} utterances {:.2f}; {:.2f}".format(*arcs, count, *rates)

    run("mkdir -p their_graph && gunzip -c data/lang/L_disambig.fst.gz > L_disambig.fst")
    yield race(
        "`graph`, a trigram of 203,000 n-grams",
        f"graph data/lang {GMM} our_graph --lm {ARPA}",
        ["arpa2fst", "compile-graph"],
        f"gunzip -c {ARPA} | arpa2fst --disambig-symbol=#0 --read-symbol-table={WORDS} - G.fst && "
        "compile-graph --self-loop-scale=0.1 --read-disambig-syms=data/lang/phones/disambig.int "
        f"{GMM}/tree {GMM}/final.mdl L_disambig.fst G.fst their_graph/HCLG.fst",
        quality,
    )


def new_words(bench: Bench) -> Rows:
    """The manual's two commands. Only the dev utterances that have a new word are decoded."""
    new = {line.split()[0] for line in lines_of(NEW_WORDS)}
    subset("dev", bench.every())
    said = {key: Counter(words) for key, *words in map(str.split, lines_of("subset/text")) if new & {*words}}
    for name in "subset/feats.scp", "subset/text", "subset/utt2spk":
        write(name, [line for line in lines_of(name) if line.split()[0] in said])
    both = run(
        f"{LOGLIN} graph data/lang {GMM} new_graph --lm {ARPA} --lexicon {NEW_WORDS} && {LOGLIN} ngram train "
        f"lm/train.txt.gz lm/dev.txt --vocab new_graph/words.txt {UNKNOWN} --threads 1 --output new.bin"
    )
    words, total = "--words new_graph/words.txt", sum(each[word] for each in said.values() for word in new)
    run(f"{LOGLIN} decode {bench.trained('am')} new_graph subset first --threads 1")
    run(f"{LOGLIN} lattice rescore first second {words} --old-lm new_graph/G.fst --lm new.bin {UNKNOWN}")
    for lattices, name in ("first", "first pass"), ("second", "rescored"):
        best = run(f"{LOGLIN} lattice best-path {lattices} {words}").stdout.splitlines()
        heard = {key: Counter(filter(new.__contains__, found)) for key, *found in map(str.split, best)}
        right = sum((heard[key] & said[key]).total() for key in heard)
        wrong = sum(each.total() for each in heard.values()) - right
        quality = f"{right} of {total} occurrences found, and {wrong} false ones"
        yield alone(f"100 new words, {name}", figure(both.cpu_seconds, "s"), quality, f"{both.peak_mb:,.0f}")


def large_graph(bench: Bench) -> Rows:
    options = f"--order 3 --prune 0,1,1 --vocab lm/vocab.txt {UNKNOWN} --output large.arpa --json"
    ngrams = sum(json.loads(run(f"{LOGLIN} ngram train lm/train.txt.gz {options}").stdout)["ngrams"])
    ours = run(f"{LOGLIN} graph data/lang {GMM} large_graph --lm large.arpa --json")
    arcs = f"{json.loads(ours.stdout)['arcs'] / 1e6:.1f} million arcs"
    yield alone(
        f"`graph`, a trigram of {round(ngrams, -3):,} n-grams",
        figure(ours.cpu_seconds, "s"),
        arcs,
        f"{ours.peak_mb:,.0f}",
    )


JOBS = [graph]
FULL_JOBS = [new_words, large_graph]
