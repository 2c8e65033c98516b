#!/usr/bin/env bash
# Decodes with a log-linear model, in place of Kaldi's steps/decode.sh.
# Usage: decode.sh [options] <graph-dir> <data-dir> <decode-dir>
options=(nj srcdir model iter transform_dir acwt beam lattice_beam max_active min_active decode_extra_opts
  skip_scoring scoring_opts skip_diagnostics parallel_opts)
# shellcheck source=common.sh
. "$(dirname "$(realpath "$0")")/common.sh"
