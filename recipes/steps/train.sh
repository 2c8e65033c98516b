#!/usr/bin/env bash
# Trains a log-linear model, in place of Kaldi's steps/train_deltas.sh but without its two sizes.
# Usage: train.sh [options] <data-dir> <lang-dir> <alignment-dir> <model-dir>
options=(train_opts launcher cmvn_opts delta_opts context_opts boost_silence beam retry_beam power
  cluster_thresh)
# shellcheck source=common.sh
. "$(dirname "$(realpath "$0")")/common.sh"
