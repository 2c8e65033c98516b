#!/usr/bin/env bash
# The whole job on a copy of the synthetic corpus in data/, made in exp/demo.
# Usage: run.sh [--threads N]
set -euo pipefail
# shellcheck source=../path.sh
. "$(dirname "$0")/../path.sh"
exec loglin demo "$root/exp/demo" "$@"
