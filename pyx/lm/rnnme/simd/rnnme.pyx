"""The RNNME: scoring and learning. See docs/models/rnnme.md, and lm/rnnme/architecture.py for the shapes.

Every row of floats is padded with zeros to a multiple of PADDING, so loops run over whole vectors.
"""

cimport cython
from bits cimport high_half, join, low_half, prefetch
from libc.math cimport INFINITY, expf, logf, pow, sqrtf
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy, memmove, memset
from libcpp.algorithm cimport sort
from libcpp.vector cimport vector
from numbering cimport Numbering, clear_numbering, number_of
from product cimport TILE_COLUMNS, bfloat_pair, multiply_tile, short_pair
from rows cimport LINE_FLOATS, line_aligned, prefetch_row, round_up
from vector cimport (
    FAST_BFLOAT, FAST_INT8, FAST_SHORTS, LANES, TILE_ROWS, TILE_VECTORS, bfloat_pairs, exponential, load,
    load_first, load_int, max_lanes, maximum, minimum, multiply_add, round_to_int, short_pairs, splat,
    splat_int, splat_lane, square_root, store, store_first, store_four_sums, store_int, sum_lanes, to_float,
    vfloat, vint
)

import numpy as np

include "rows.pxi"
include "products.pxi"
include "quads.pxi"
include "packing.pxi"
include "features.pxi"
include "network.pxi"
include "scorer.pxi"
include "updates.pxi"
include "output_learner.pxi"
include "learner.pxi"
include "merging.pxi"
