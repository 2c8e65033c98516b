# shellcheck shell=bash
# Finds loglin: the one that `make` built in this checkout, or else the one on PATH.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
PATH=$root/.venv/bin:$PATH
command -v loglin >/dev/null || { echo "$0: loglin is not installed; run 'make' in $root" >&2; exit 1; }
