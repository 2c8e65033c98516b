#!/usr/bin/env bash
# Makes a Kaldi system of speechocean762 (github.com/jimbozhang/speechocean762). Needs KALDI_ROOT.
set -euo pipefail
# shellcheck source=../corpus.sh
. "$(dirname "$0")/../corpus.sh"
[ $# -ge 2 ] || { echo "Usage: $0 CORPUS EGS [options of steps/gmm.sh]" >&2; exit 2; }
corpus=$(realpath "$1") egs=$2
[ -f "$corpus/resource/lexicon.txt" ] || fail "$1 has no resource/lexicon.txt"

# make_set NAME PART CONDITION: the speakers of the corpus's PART whose rank meets the awk CONDITION.
make_set() {
  local data=$egs/data/$1 part=$corpus/$2
  mkdir -p "$data"
  clean "$part/spk2utt" | sort | awk "$3"' { for (i = 2; i <= NF; i++) print $i, $1 }' | sort >"$data/utt2spk"
  cut -d" " -f1 "$data/utt2spk" | join - <(clean "$part/text" | sort) >"$data/text"
  clean "$part/wav.scp" | sort | join -o 1.1,2.2 "$data/utt2spk" - |
    corpus=$corpus awk '{ print $1, ENVIRON["corpus"] "/" $2 }' >"$data/wav.scp"
}
make_set train train 'NR % 8'
make_set dev train 'NR % 8 == 0'
make_set test test 1
unstressed "$corpus/resource/lexicon.txt" >"$egs/lexicon.txt"

for set in dev test; do
  awk -v set=$set '{ $1 = "" } NR == FNR { known[$0]; next } { seen += $0 in known }
    END { print seen, "of the", FNR, "prompts of", set, "also occur in train" }' "$egs"/data/{train,$set}/text
done
exec "$gmm" --leaves 1500 --gaussians 12000 "${@:3}" "$egs"
