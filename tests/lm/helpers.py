"""Made-up text, and slow references for the n-gram code."""

import math
from collections import Counter, defaultdict

import numpy as np

from loglin.lm.load import load_model
from loglin.lm.ngram.options import NgramOptions
from loglin.lm.ngram.train import train_ngram


def random_text(seed, sentences=300, words=60, prefix="w"):
    """Zipf's law, with each word often following from the one before."""
    random = np.random.default_rng(seed)
    weights = 1 / np.arange(1, words + 1) ** 1.2
    lengths = random.integers(1, 12, sentences)
    ids = random.choice(words, lengths.sum(), p=weights / weights.sum())
    follows = np.flatnonzero(random.random(len(ids) - 1) < 0.3) + 1
    ids[follows] = (3 * ids[follows - 1] + 1) % words
    return [[f"{prefix}{i}" for i in line] for line in np.split(ids, lengths.cumsum()[:-1])]


def write_text(path, sentences):
    path.write_text("".join(" ".join(words) + "\n" for words in sentences), errors="surrogateescape")
    return path


def trained(path, sentences, word_list=None, unknown="<unk>", **options):
    """Trains a model into `path` and opens it."""
    text = write_text(path.with_name(path.name + ".txt"), sentences)
    train_ngram([text], path, NgramOptions(**{"threads": 1, **options}), word_list, unknown)
    return load_model(path, unknown)


def parse_arpa(text):
    """{n-gram: (log10 probability, log10 backoff)}, from a tidy file."""
    rows = (line.split("\t") for line in text.splitlines() if "\t" in line)
    return {tuple(row[1].split()): (float(row[0]), float(row[2]) if row[2:] else 0.0) for row in rows}


def format_arpa(model):
    orders = range(1, max(map(len, model)) + 1)
    lines = ["\\data\\", *(f"ngram {n}={sum(len(gram) == n for gram in model)}" for n in orders)]
    for n in orders:
        lines += ["", f"\\{n}-grams:"]
        for gram, (score, backoff) in model.items():
            if len(gram) == n:
                lines.append(f"{score}\t{' '.join(gram)}" + (f"\t{backoff}" if backoff else ""))
    return "\n".join([*lines, "", "\\end\\", ""])


def backoff_score(model, gram):
    if gram in model:
        return model[gram][0]
    return model.get(gram[:-1], (0, 0))[1] + backoff_score(model, gram[1:])


def sentence_score(model, words):
    tokens = ("<s>", *(word if (word,) in model else "<unk>" for word in words), "</s>")
    return sum(backoff_score(model, tokens[: end + 1]) for end in range(1, len(tokens)))


def kneser_ney(sentences, order, discounts, thresholds, vocabulary_size=None):
    """The log10 probabilities of the kept n-grams, from the textbook formulas in float64."""
    counts = Counter()
    for words in sentences:
        tokens = ("<s>", *words, "</s>")
        for end in range(2, len(tokens) + 1):
            counts.update(tokens[start:end] for start in range(max(end - order, 0), end))
    before = Counter(gram[1:] for gram in counts)
    adjusted = {gram: before[gram] or count for gram, count in counts.items()}
    kept = {gram for gram, count in counts.items() if count > thresholds[len(gram) - 1] or gram == ("</s>",)}
    total, taken, discounted = Counter(), defaultdict(float), {}
    for gram, count in adjusted.items():
        discounted[gram] = count - discounts[len(gram) - 1][min(count, 3) - 1] if gram in kept else 0
        total[gram[:-1]] += count
        taken[gram[:-1]] += count - discounted[gram]
    probability = {(): 1 / (vocabulary_size or 1 + sum(len(gram) == 1 for gram in kept))}
    for gram in sorted([*kept, ("<unk>",)], key=len):
        lower = taken[gram[:-1]] * probability[gram[1:]]
        probability[gram] = (discounted.get(gram, 0) + lower) / total[gram[:-1]]
    return {gram: math.log10(value) for gram, value in probability.items() if gram}


def total_probability(model, history):
    """The sum over everything that can follow these words."""
    words = [*model.words, model.unknown]
    scorer = model.scorer([*words, *history])
    state = np.array([scorer.start()], np.int32)
    for index in range(len(history)):
        state = scorer.advance(state, np.array([len(words) + index], np.int32))
    every = np.arange(-1, len(words), dtype=np.int32)
    return np.exp(scorer.score(state.repeat(len(every)), every), dtype=np.float64).sum()
