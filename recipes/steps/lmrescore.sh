#!/usr/bin/env bash
# Rescores a decode directory, in place of Kaldi's steps/lmrescore_const_arpa.sh.
# Usage: lmrescore.sh [options] <old-lang-dir> <new-lang-dir> <data-dir> <input-decode-dir> <output-decode-dir>
options=(lm weights rescore_opts skip_scoring scoring_opts)
# shellcheck source=common.sh
. "$(dirname "$(realpath "$0")")/common.sh"
