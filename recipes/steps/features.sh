#!/usr/bin/env bash
# Computes a pretrained encoder's features, in place of Kaldi's steps/make_mfcc.sh and compute_cmvn_stats.sh.
# Usage: features.sh --encoder <name> [options] <data-dir> <output-dir>
options=(nj encoder layer)
# shellcheck source=common.sh
. "$(dirname "$(realpath "$0")")/common.sh"
