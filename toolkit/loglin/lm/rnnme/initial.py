"""The model and the optimiser's statistics that training starts from."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from loglin.kernels.simd import rnnme as kernel
from loglin.lm.corpus import TextCorpus
from loglin.lm.rnnme import classes
from loglin.lm.rnnme.architecture import Architecture, Arrays, aligned_array, padded
from loglin.lm.rnnme.defaults import choose_architecture, choose_min_count
from loglin.lm.rnnme.model import Rnnme
from loglin.lm.rnnme.options import ModelOptions
from loglin.lm.rnnme.training_text import TrainingText
from loglin.lm.vocabulary import Vocabulary
from loglin.runtime.arrays import Ints, Longs

CLUSTERING_TOKENS = 16_000_000  # float32 counts this far exactly
MOST_CONTEXT_BITS = 1 << 30
FEWEST_COUNTERS = 1 << 27  # in a pass
UNSEEN_COUNT = 0.3
INITIAL_ACCUMULATORS = {"word_inputs": 0.01, "output": 0.3, "output_bias": 0.3}  # of AdaGrad


def new_model(
    corpora: Sequence[TextCorpus], options: ModelOptions, seed: int, check: Callable[[Architecture], None]
) -> Rnnme:
    """Chooses the vocabulary, the classes and the sizes, which `check` may refuse, and draws the weights."""
    vocabulary = _joint_vocabulary(corpora, options.vocab_size)
    sizes = choose_architecture(options, sum(map(len, corpora)), len(vocabulary))
    check(sizes)
    if (options.class_method or ("frequency" if sizes.cell == "sigmoid" else "clustering")) == "clustering":
        text = TrainingText(corpora).sample(CLUSTERING_TOKENS)
        word_class = classes.by_clustering(text, sizes.words, sizes.classes)
    else:
        word_class = classes.by_frequency(vocabulary.counts, sizes.classes)
    order = np.argsort(word_class, kind="stable")
    vocabulary = _renumber(corpora, [vocabulary.words[i] for i in order.tolist()], vocabulary.unknown)
    class_start = np.r_[0, np.cumsum(np.bincount(word_class))].astype(np.int32)

    sizes = replace(sizes, classes=len(class_start) - 1)
    contexts = _frequent_contexts(corpora, sizes, choose_min_count(options))
    arrays = initial_weights(sizes, vocabulary.counts, class_start, seed) | {"contexts": contexts}
    return Rnnme(sizes, arrays, vocabulary.words, vocabulary.unknown)


def _renumber(corpora: Sequence[TextCorpus], words: list[str], unknown: str) -> Vocabulary:
    """Numbers the corpora by these words, and returns them with their counts in all."""
    vocabulary = Vocabulary(words, unknown)
    for corpus in corpora:
        corpus.use(vocabulary)
    return vocabulary.with_counts(np.sum([corpus.vocabulary.counts for corpus in corpora], axis=0))


def _joint_vocabulary(corpora: Sequence[TextCorpus], size: int | None) -> Vocabulary:
    """By frequency. The corpora are left numbered by it."""
    unknown = corpora[0].vocabulary.unknown
    words = list(dict.fromkeys(word for corpus in corpora for word in corpus.vocabulary.words))
    words = _renumber(corpora, words, unknown).by_frequency().words
    if size is not None:
        words = [*[word for word in words if word != unknown][: size + 1], unknown]
        words = _renumber(corpora, words, unknown).by_frequency().words
    return _renumber(corpora, words, unknown)


def _frequent_contexts(
    corpora: Sequence[TextCorpus], sizes: Architecture, min_count: int
) -> NDArray[np.uint8]:
    """A bit for each hashed context. Counting takes several passes sooner than more memory than the table."""
    if min_count == 1 or sizes.order < 2:
        return np.zeros(0, np.uint8)
    contexts = max(sum(map(len, corpora)) * (sizes.order - 1), 1 << 12)
    places = min(1 << contexts.bit_length(), MOST_CONTEXT_BITS)
    window = min(max(2 << sizes.slots.bit_length(), FEWEST_COUNTERS), places)
    bits, counts = np.empty((places // window, window // 8), np.uint8), np.empty(window, np.uint8)
    for part in range(len(bits)):
        counts[:] = 0
        for corpus in corpora:
            for ids in corpus.blocks():
                kernel.count_contexts(ids, sizes.order, places, part * window, counts)
        frequent = np.greater_equal(counts, min_count, out=counts.view(np.bool_))
        bits[part] = np.packbits(frequent, bitorder="little")
    return bits.ravel()


def initial_weights(architecture: Architecture, counts: Longs, class_start: Ints, seed: int) -> Arrays:
    """Small random weights, under biases that make a unigram model. The padding stays zero."""
    random = np.random.default_rng(seed)
    arrays = architecture.zeros()
    cell, words, hidden = architecture.cell, architecture.words, architecture.hidden
    width = architecture.projection or hidden

    def draw(weights: NDArray[np.float32], deviation: float) -> None:
        weights[...] = random.random(weights.shape, np.float32)
        weights -= 0.5
        weights *= deviation * 12**0.5

    draw(arrays["output"][: words + architecture.classes, :width], 0.05)
    if cell != "none":
        draw(arrays["projection"][:hidden, :width], 1.5 * hidden**-0.5)
    if cell == "sigmoid":
        draw(arrays["word_inputs"][:, :hidden], 0.1)
        draw(arrays["cell"][:hidden, :hidden], hidden**-0.5)
        arrays["start"][:hidden] = 1
    elif cell != "none":
        inputs = len(arrays["cell"])
        blocks = arrays["cell"].reshape(inputs // architecture.width, architecture.width, -1, padded(hidden))
        draw(blocks[:, :width, :, :hidden], 0.8 * width**-0.5)
    if cell != "sigmoid":
        smoothed = counts + UNSEEN_COUNT
        totals = np.add.reduceat(smoothed, class_start[:-1])
        shares = np.append(smoothed / np.repeat(totals, np.diff(class_start)), totals / totals.sum())
        arrays["output_bias"][: len(shares)] = np.log(shares)
    return arrays | {"counts": counts, "class_start": class_start, "contexts": np.zeros(0, np.uint8)}


def initial_statistics(model: Rnnme, trained: bool) -> Arrays:
    """Adam's two moments and AdaGrad's sums. In a trained model, frequent words are to move the least."""
    shapes = model.architecture.shapes
    statistics = {name: aligned_array((2, *shapes[name])) for name in ("cell", "cell_bias", "projection")}
    counts = model.arrays["counts"]
    class_counts = np.diff(np.r_[0, np.cumsum(counts)][model.arrays["class_start"]])
    seen = np.append(counts, class_counts) * trained
    for name, first in INITIAL_ACCUMULATORS.items():
        sums = statistics[name] = aligned_array(shapes[name][:1], first)
        sums[: len(seen)] *= 1 + seen[: len(sums)]
    return statistics
