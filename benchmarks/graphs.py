"""Graphs

Both sides start from libri's `L_disambig.fst` and an ARPA file. The WERs are the log-linear model's.
"""

import json

from benchmarks.decoding import error_rate
from benchmarks.harness import LOGLIN, Rows, Timing, alone, figure, race, run
from benchmarks.inputs import GMM, UNKNOWN, WORDS, Bench, subset
from loglin.kaldi.fst import read_fst

ARPA = "lm/tg_pruned.arpa.gz"


def graph(bench: Bench) -> Rows:
    count = subset("dev", bench.every(18))

    def quality(*_: Timing) -> str:
        run(f"cp {WORDS} their_graph")
        arcs, rates = [], []
        for side in "our", "their":
            run(f"{LOGLIN} decode {bench.trained('am')} {side}_graph subset {side}s --threads 1")
            arcs.append(len(read_fst(f"{side}_graph/HCLG.fst").arcs) / 1e6)
            rates.append(error_rate(f"{side}s", f"{side}_graph"))
        return "{:.2f}; {:.2f} million arcs, WER of {} utterances {:.1f}; {:.1f}".format(*arcs, count, *rates)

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


def large_graph(bench: Bench) -> Rows:
    """Kaldi would need minutes and many gigabytes."""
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
FULL_JOBS = [large_graph]
