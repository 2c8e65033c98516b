"""Random models, and their probabilities in float64, a word at a time."""

import numpy as np
from scipy.special import expit, log_softmax

from loglin.lm.rnnme import Rnnme
from loglin.lm.rnnme.architecture import Architecture, padded
from loglin.lm.rnnme.initial import initial_weights

CLASS_START = np.array([0, 1, 4, 23, 24, 95], np.int32)
WORDS = ["</s>", "<unk>", *(f"w{i}" for i in range(93))]
# cell, hidden, projection, window, order, slots. Rows often reach the end of tables so small.
KINDS = {
    "lstm": ("lstm", 37, 18, 1, 3, 1500),
    "lstm alone": ("lstm", 70, 65, 1, 0, 0),
    "sigmoid": ("sigmoid", 21, 0, 1, 4, 999),
    "compressed": ("sigmoid", 21, 7, 1, 0, 0),
    "feedforward": ("feedforward", 20, 9, 3, 2, 1500),
    "maximum entropy": ("none", 0, 0, 1, 4, 1500),
}
PRIMES = """108641969 116049371 125925907 133333309 145678979 175308587 197530793 234567803 251851741
264197411 330864029 399999781 407407183 459258997 479012069 545678687 560493491 607407037 629629243 656789717
716048933 718518067 725925469 733332871 753085943 755555077 782715551 790122953 812345159 814814293 893826581
923456189 940740127 953085797 985184539 990122807"""
P = list(map(int, PRIMES.split()))
LARGE = ("lstm", 203, 197, 1, 0, 0)  # enough for products in bytes, and no multiple of their blocks


def random_model(kind):
    cell, *sizes = LARGE if kind == "large" else KINDS[kind]
    architecture = Architecture(cell, len(WORDS), len(CLASS_START) - 1, *sizes)
    arrays = initial_weights(architecture, np.arange(len(WORDS), 0, -1), CLASS_START, seed=1)
    random = np.random.default_rng(2)
    arrays["output"] *= 6
    arrays["table"][: architecture.slots] = random.normal(0, 0.5, architecture.slots)
    if arrays["cell_bias"].size:
        biases = arrays["cell_bias"].reshape(-1, padded(architecture.hidden))[:, : architecture.hidden]
        biases[...] = random.normal(0, 0.3, biases.shape)
    return Rnnme(architecture, arrays, WORDS)


def random_text(lengths, seed=0):
    random = np.random.default_rng(seed)
    return np.concatenate([[*random.integers(1, len(WORDS), n), 0] for n in lengths]).astype(np.int32)


def log_probabilities(sizes, arrays, tokens):
    weights = {name: array.astype(np.float64) for name, array in arrays.items()}
    word_class = np.repeat(np.arange(sizes.classes), np.diff(CLASS_START))
    vectors = weights["output"][: sizes.words] + weights["output"][sizes.words + word_class]
    scores, fresh = [], True
    for word in tokens.tolist():
        if fresh:
            history = [0] * 20
            memory, output = np.split(weights["start"], [padded(sizes.hidden)])
        memory, output = _step(sizes, weights, vectors, history, memory, output)
        group = int(word_class[word])
        first, last = CLASS_START[group : group + 2].tolist()
        classes = _softmax(sizes, weights, history, output, sizes.words, sizes.classes, None)
        words = _softmax(sizes, weights, history, output, first, last - first, group)
        scores.append(classes[group] + words[word - first])
        history, fresh = [word, *history], word == 0
    return np.array(scores)


def _step(sizes, weights, vectors, history, memory, output):
    if sizes.cell == "sigmoid":
        memory = expit(weights["word_inputs"][history[0]] + memory @ weights["cell"])
        memory[sizes.hidden :] = 0
        output = expit(memory @ weights["projection"]) if sizes.projection else memory
        return memory, output * (np.arange(sizes.width) < (sizes.projection or sizes.hidden))
    if sizes.cell == "feedforward":
        inputs = vectors[history[: sizes.window]].ravel()
        return memory, np.tanh(inputs @ weights["cell"] + weights["cell_bias"]) @ weights["projection"]
    if sizes.cell == "lstm":
        gates = np.append(vectors[history[0]], output) @ weights["cell"] + weights["cell_bias"]
        forget, candidate, show = np.split(gates, 3)
        memory = expit(forget) * memory + (1 - expit(forget)) * np.tanh(candidate)
        return memory, (expit(show) * memory) @ weights["projection"]
    return memory, output


def _softmax(sizes, weights, history, output, first, size, group):
    logits = weights["output"][first : first + size] @ output
    biased = sizes.cell != "sigmoid"
    if biased:
        logits += weights["output_bias"][first : first + size]
    reach = size
    for start in table_starts(sizes, history, group):
        reach = min(reach, sizes.slots - start) if start else 0
        logits[:reach] += weights["table"][start : start + reach]
    return log_softmax(logits)


def table_starts(sizes, history, group):
    """In Python's integers, which cannot overflow. `group` is None for the softmax over classes."""
    half, step, starts = sizes.slots // 2, P[0] * P[1] % 2**32, []
    for k in range(sizes.cell != "sigmoid", sizes.order):
        total = sum(P[(k * P[j] + j) % 2**32 % 36] * (history[j - 1] + 1) for j in range(1, k + 1))
        starts.append((step + total) % half if group is None else half + (step * (group + 1) + total) % half)
    return starts
