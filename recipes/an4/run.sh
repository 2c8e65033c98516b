#!/usr/bin/env bash
# The whole job on AN4, or on any small corpus that has no dev set and no LM text.
# Usage: run.sh --egs DIR --work DIR [--system tri1|tri2b|tri3b]; --help lists all options.
set -euo pipefail
here=$(dirname "$0")
. "$here/../path.sh"
exec loglin recipe --config "$here/recipe.conf" "$@"
