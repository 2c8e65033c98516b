#!/usr/bin/env bash
# The whole job on the synthetic corpus in data/.
# Usage: run.sh [--work DIR]; --help lists all options.
set -euo pipefail
here=$(dirname "$0")
. "$here/../path.sh"
exec loglin recipe --config "$here/recipe.conf" --egs "$root/data" --work "$root/exp/demo" "$@"
