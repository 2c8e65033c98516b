# shellcheck shell=bash
# What the scripts that prepare a corpus share.
export LC_ALL=C
here=$(dirname "${BASH_SOURCE[0]}")
# shellcheck source=path.sh
. "$here/path.sh"
# shellcheck disable=SC2034  # for those scripts
gmm=$here/steps/gmm.sh

fail() { echo "$0: $1" >&2; exit 1; }
# A text file, perhaps gzipped, without a byte-order mark, carriage returns, tabs or blank lines.
clean() { gzip -cdf "$1" | sed '1s/^\xef\xbb\xbf//; s/\r$//' | awk 'NF { $1 = $1; print }'; }
# A lexicon without its stress digits: a few hours are too few to tell stressed vowels from the others.
unstressed() { clean "$1" | awk '{ for (i = 2; i <= NF; i++) sub(/[0-9]$/, "", $i); print }'; }
# Given a file's path, the entry of wav.scp that runs the command $1 on it.
piped() { sed "s/'/'\\\\''/g; s/^\([^ ]*\) \(.*\)/\1 $1 '\2' |/"; }
