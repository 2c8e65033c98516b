"""Writing Kaldi's G.carpa, a trie in one array of int32. The kernel `const_arpa` describes and reads it."""

import struct
from collections.abc import Sequence
from itertools import pairwise
from typing import BinaryIO

import numpy as np

from loglin.kaldi.source import encode_integer
from loglin.kernels.probing import KeyIndex, gram_keys
from loglin.lm.kaldi import CONST_ARPA_MAGIC
from loglin.lm.ngram.tables import Grams
from loglin.lm.protocol import LN_10
from loglin.runtime.arrays import Floats, Ints, Longs

HEAD = 3  # a node's log probability, backoff weight and number of children
MAX_DISTANCE = (1 << 30) - 1  # to a child; a further one goes through the overflow table
LEAF = -1  # the address of an n-gram that needs no node, since its parent's link holds its probability


def write_const_arpa(orders: Sequence[Grams], labels: Ints, special: Sequence[int], file: BinaryIO) -> None:
    """`labels` has each word's id in words.txt, and `special` those of <s>, </s> and the unknown word."""
    parents = [
        KeyIndex(gram_keys(shorter.words)).find(gram_keys(longer.words[:, 1:]))
        for shorter, longer in pairwise(orders)
    ]
    children = [
        np.bincount(rows, minlength=len(grams.words)) for rows, grams in zip(parents, orders, strict=False)
    ]
    children.append(np.zeros(len(orders[-1].words), np.int64))

    addresses, size = [], 0  # the nodes of an order follow those of the order below
    for order, (grams, counts) in enumerate(zip(orders, children, strict=True), 1):
        is_node = (counts > 0) | ((grams.backoffs != 0) & (order < len(orders))) | (order == 1)
        sizes = is_node * (HEAD + 2 * counts)
        addresses.append(np.where(is_node, size + np.cumsum(sizes) - sizes, LEAF))
        size += int(sizes.sum())

    trie, overflow = np.empty(size, np.int32), np.empty(0, np.int64)
    for level, (grams, own) in enumerate(zip(orders, addresses, strict=True)):
        links, nodes = _natural_log_bits(-np.abs(grams.scores)), np.flatnonzero(own != LEAF)
        trie[own[nodes]] = links[nodes]
        trie[own[nodes] + 1] = _natural_log_bits(grams.backoffs[nodes])
        trie[own[nodes] + 2] = children[level][nodes]
        if level:
            distances = own[nodes] - addresses[level - 1][parents[level - 1][nodes]]
            far = np.flatnonzero(distances > MAX_DISTANCE)
            distances[far] = -1 - len(overflow) - np.arange(len(far))  # so that the link is -(2 * place + 1)
            overflow = np.append(overflow, own[nodes[far]])
            links &= ~1
            links[nodes] = 2 * distances + 1
            words = labels[grams.words[:, 0]]
            rows = np.argsort(parents[level - 1] << 32 | words)
            places = _child_places(addresses[level - 1], children[level - 1])
            trie[places], trie[places + 1] = words[rows], links[rows]

    unigram_labels = labels[orders[0].words[:, 0]]
    unigrams = np.full(unigram_labels.max() + 1, LEAF, np.int64)
    unigrams[unigram_labels] = addresses[0]
    file.writelines(
        [CONST_ARPA_MAGIC, b"<LmInfo> ", *map(encode_integer, (*special, len(orders))), b"</LmInfo> "]
    )
    file.writelines([b"<LmStates> ", struct.pack("<bq", 8, size), trie.data, b"</LmStates> "])
    for name, table in (b"LmUnigram", unigrams), (b"LmOverflow", overflow):
        file.writelines([b"<%s> " % name, encode_integer(len(table)), (table + 1).data, b"</%s> " % name])
    file.write(b"</ConstArpaLm> ")


def _natural_log_bits(log10s: Floats) -> Ints:
    return np.multiply(log10s, LN_10, dtype=np.float64).astype(np.float32).view(np.int32)


def _child_places(addresses: Longs, children: Longs) -> Longs:
    """Where each (word, link) pair goes, in the order of the parents and then of the words."""
    earlier = np.cumsum(children) - children
    places: Longs = np.repeat(addresses + HEAD - 2 * earlier, children)
    places += np.arange(0, 2 * len(places), 2)
    return places
