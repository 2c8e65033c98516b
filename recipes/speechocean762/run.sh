#!/usr/bin/env bash
# The whole job on speechocean762, after prepare.sh, with the encoder of whisper-base.
# Usage: run.sh --egs DIR --work DIR; --help lists all options.
set -euo pipefail
here=$(dirname "$0")
. "$here/../path.sh"
exec loglin recipe --config "$here/recipe.conf" "$@"
