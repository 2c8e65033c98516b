"""Tiny language models whose scores can be worked out directly."""

import math
import struct
import zlib

import numpy as np

from loglin.kaldi.fst import encode_header
from loglin.kaldi.symbols import SymbolTable
from loglin.lm.protocol import END, LanguageModel

WORDS = ["<eps>", *"abcdefghij", "<unk>", "#0", "<s>", "</s>"]
SYMBOLS = SymbolTable(WORDS, {word: index for index, word in enumerate(WORDS)})
BACKOFF = WORDS.index("#0")


class HashedModel(LanguageModel):
    """Gives each word an arbitrary score that depends on the last `memory` words, or on all of them."""

    unknown = "<unk>"

    def __init__(self, seed=0, memory=None, order=None, words="abcdefghij"):
        self.seed, self.memory, self.order, self.known = seed, memory, order, list(words)
        self.most_states = 0

    @property
    def words(self):
        return self.known

    def __contains__(self, word):
        return word in self.known or word == self.unknown

    def context(self, history):
        history = tuple(word if word in self else self.unknown for word in history)
        return history[-self.memory :] if self.memory else history

    def log_prob(self, history, word):
        word = word if word == "</s>" or word in self else self.unknown
        return -0.5 - zlib.crc32(repr((self.seed, self.context(history), word)).encode()) % 997 / 333

    def log_probs(self, ids):
        words = [*(WORDS[index] for index in ids), "</s>"]
        return np.array([self.log_prob(words[:place], word) for place, word in enumerate(words)])

    def scorer(self, words):
        return HashedScorer(self, [*words, "</s>"])


class HashedScorer:
    def __init__(self, model, words):
        self.model, self.words = model, words
        self.clear()

    def clear(self):
        self.histories, self.handles = [()], {(): 0}

    def start(self):
        return 0

    def score(self, states, words):
        pairs = zip(states.tolist(), words.tolist(), strict=True)
        return np.float32([self.model.log_prob(self.histories[s], self.words[w]) for s, w in pairs])

    def advance(self, states, words):
        assert END not in words and "<eps>" not in (self.words[word] for word in words)
        pairs = zip(states.tolist(), words.tolist(), strict=True)
        following = [self.model.context((*self.histories[s], self.words[w])) for s, w in pairs]
        for history in following:
            if self.handles.setdefault(history, len(self.histories)) == len(self.histories):
                self.histories.append(history)
        self.model.most_states = max(self.model.most_states, len(self.histories))
        return np.int32([self.handles[history] for history in following])


def write_words(path, words=WORDS):
    path.write_text("".join(f"{word} {index}\n" for index, word in enumerate(words)))
    return path


def write_arpa(path, seed=0, words="abcd"):
    """A random trigram. As after pruning, some contexts have a backoff weight and no n-gram of their own."""
    random = np.random.default_rng(seed)
    orders = [[(word,) for word in ("<unk>", "<s>", "</s>", *words)]]
    for _ in range(2):
        longer = [(*gram, word) for gram in orders[-1] if gram[-1] != "</s>" for word in ("</s>", *words)]
        orders.append([gram for gram in longer if gram[1:] in orders[-1] and random.random() < 0.5])
    lines = ["\\data\\", *(f"ngram {n}={len(grams)}" for n, grams in enumerate(orders, 1))]
    for n, grams in enumerate(orders, 1):
        lines += ["", f"\\{n}-grams:"]
        for gram in grams:
            backoff = f"\t{-random.random():.4f}" if n < 3 and gram[-1] != "</s>" else ""
            lines.append(f"{-0.2 - random.random():.4f}\t{' '.join(gram)}{backoff}")
    path.write_text("\n".join([*lines, "", "\\end\\", ""]))
    return path


def write_fst(path, states):
    """`states` lists (final cost, [(word or 0 for a backoff, cost, target)]); the first is the start."""
    parts = [encode_header("standard", 0, len(states))]
    for final, arcs in states:
        parts.append(struct.pack("<fq", final, len(arcs)))
        parts += [struct.pack("<iifi", word or BACKOFF, word, cost, target) for word, cost, target in arcs]
    path.write_bytes(b"".join(parts))
    return path


def random_grammar(seed, words=4, size=7):
    """Each state backs off to a later one, often more cheaply than its own arcs; the last has every word."""
    random = np.random.default_rng(seed)
    states = []
    for state in range(size):
        last = state == size - 1
        own = [word for word in range(words, 0, -1) if last or random.random() < 0.5]
        arcs = [(word, random.uniform(0, 4), int(random.integers(size))) for word in own]
        if not last:
            arcs.append((0, random.uniform(-0.5, 1), int(random.integers(state + 1, size))))
        states.append((random.uniform(0, 4) if last or random.random() < 0.5 else math.inf, arcs))
    return states


def grammar_cost(states, words, exact, state=0):
    """By trying every path."""
    final, arcs = states[state]
    if words:
        costs = [c + grammar_cost(states, words[1:], exact, t) for word, c, t in arcs if word == words[0]]
    else:
        costs = [final] if final < math.inf else []
    if not (exact and costs):
        costs += [c + grammar_cost(states, words, exact, t) for word, c, t in arcs if word == 0]
    return min(costs, default=math.inf)
