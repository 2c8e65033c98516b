#!/usr/bin/env bash
# The whole job on LibriSpeech, or on any corpus that has a dev set and LM text.
# Usage: run.sh --egs DIR --work DIR [--stage N] [--stop-stage N]; --help lists all options.
set -euo pipefail
here=$(dirname "$0")
. "$here/../path.sh"
exec loglin recipe --config "$here/recipe.conf" "$@"
