#!/usr/bin/env bash
# Aligns transcripts with a log-linear model, in place of Kaldi's steps/align_si.sh.
# Usage: align.sh [options] <data-dir> <lang-dir> <model-dir> <align-dir>
options=(nj transform_dir beam retry_beam boost_silence scale_opts use_graphs careful)
# shellcheck source=common.sh
. "$(dirname "$(realpath "$0")")/common.sh"
