"""Small graphs, and what exhaustive search says of them."""

import shutil
import struct

import numpy as np

from loglin.kaldi.fst import ARC, Fst, encode_header


def fst_of(arcs, finals):
    """From tuples (source, ilabel, olabel, weight, target) and a dict of final weights; 0 is the start."""
    arcs = sorted(arcs, key=lambda arc: arc[0])
    states = 1 + max([*finals, *(arc[0] for arc in arcs), *(arc[4] for arc in arcs)])
    weights = np.array([finals.get(state, np.inf) for state in range(states)], np.float32)
    arc_start = np.searchsorted([arc[0] for arc in arcs], np.arange(states + 1))
    return Fst(0, weights, arc_start, np.array([arc[1:] for arc in arcs], ARC))


def write_fst(fst, path):
    parts = [encode_header("standard", fst.start, fst.num_states)]
    for state, final in enumerate(fst.finals):
        arcs = fst.arcs[fst.arc_start[state] : fst.arc_start[state + 1]]
        parts += [struct.pack("<fq", final, len(arcs)), arcs.tobytes()]
    path.write_bytes(b"".join(parts))
    return path


def random_fst(seed, states=6, pdfs=4, words=3, fan_out=2, word_share=0.4):
    """With self-loops, chains of epsilons in any order, words on epsilons and some negative weights."""
    random = np.random.default_rng(seed)

    def arc(source, label, target):
        word = int(random.integers(1, words + 1)) if random.random() < word_share else 0
        return source, int(label), word, random.uniform(-0.3, 2), int(target)

    arcs = [arc(state, 1 + state % pdfs, (state + 1) % states) for state in range(states)]
    for state in random.integers(states, size=states * (fan_out - 1)).tolist():
        arcs.append(arc(state, random.integers(1, pdfs + 1), random.integers(states)))
    rank = random.permutation(states)
    for _ in range(states * 2 // 3):
        first, second = rank[np.sort(random.choice(states, 2, replace=False))]
        arcs.append(arc(int(first), 0, second))
    random.shuffle(arcs)
    return fst_of(arcs, {state: random.uniform(0, 2) for state in range(0, states, 2)})


def random_scores(seed, frames, pdfs=4):
    return np.random.default_rng(seed).uniform(-9, -1, (frames, pdfs)).astype(np.float32)


def exhaustive(fst, scores, scale, use_finals=True):
    """The best path of every word sequence: words -> (cost, graph cost, acoustic cost, input labels)."""
    best = {}

    def walk(state, words, labels, graph, acoustic):
        final = float(fst.finals[state]) if use_finals else 0.0
        if len(labels) == len(scores) and final < np.inf:
            path = (graph + final + scale * acoustic, graph + final, acoustic, labels)
            best[words] = min(best.get(words, path), path)
        for label, word, weight, target in fst.arcs[fst.arc_start[state] : fst.arc_start[state + 1]].tolist():
            said = (*words, word) if word else words
            if not label:
                walk(target, said, labels, graph + weight, acoustic)
            elif len(labels) < len(scores):
                cost = -float(scores[len(labels), label - 1])
                walk(target, said, (*labels, label), graph + weight, acoustic + cost)

    walk(fst.start, (), (), 0.0, 0.0)
    return best


def viterbi_cost(fst, scores, scale):
    """The best complete cost, in float64 and with no pruning."""
    sources = np.repeat(np.arange(fst.num_states), np.diff(fst.arc_start))
    labels, weights, targets = fst.arcs["ilabel"], fst.arcs["weight"].astype(float), fst.arcs["target"]
    emits = labels != 0

    def close(costs):
        while True:
            before = costs.copy()
            np.minimum.at(costs, targets[~emits], costs[sources[~emits]] + weights[~emits])
            if (before == costs).all():
                return costs

    costs = close(np.where(np.arange(fst.num_states) == fst.start, 0, np.inf))
    for frame in scores.astype(float):
        steps = costs[sources[emits]] + weights[emits] - scale * frame[labels[emits] - 1]
        costs = np.full(fst.num_states, np.inf)
        np.minimum.at(costs, targets[emits], steps)
        costs = close(costs)
    return (costs + fst.finals).min()


def subset(source, target, count):
    shutil.copytree(source, target, copy_function=shutil.copyfile)
    for name in ("feats.scp", "text"):
        (target / name).write_text("".join((source / name).read_text().splitlines(keepends=True)[:count]))
    return target
