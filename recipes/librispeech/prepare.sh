#!/usr/bin/env bash
# Makes the small LibriSpeech system of docs/results.md. Needs KALDI_ROOT and flac.
set -euo pipefail
# shellcheck source=../corpus.sh
. "$(dirname "$0")/../corpus.sh"
[ $# -ge 4 ] || { cat >&2 <<END; exit 2; }
Usage: $0 AUDIO LEXICON TEXT EGS [options of steps/gmm.sh]
  AUDIO    holds train-clean-5 (openslr.org/31) and test-clean (openslr.org/12), at any depth
  LEXICON  upper-case words with CMUdict's phones, such as librispeech-lexicon.txt (openslr.org/11)
  TEXT     upper-case sentences for the language models, one a line, perhaps gzipped
END
audio=$(realpath "$1") lexicon=$2 text=$3 egs=$4
for input in "$lexicon" "$text"; do
  [ -s "$input" ] || fail "$input is missing or empty"
  for output in lexicon.txt lm/train.txt lm/dev.txt; do
    [ ! "$input" -ef "$egs/$output" ] || fail "$egs/$output is written by this script; keep the input elsewhere"
  done
done

# Speakers of test-clean. Dev and test take so many of each one's first utterances, which is seven minutes.
train_speakers="61 121 237 260 908 1188 1221 1284 2094 2830 3570 4077 4507 4992 5142 6930 7021 7127 7176 8224 8463 8555"
dev_speakers="672:64 1089:55 1580:93 2300:34 3575:47 4970:55"
test_speakers="1995:63 2961:40 4446:94 5105:51 7729:41 8455:60"

# utterances PART SPEAKER[:COUNT]: lines of an id with the speaker padded to four digits, a file, and words.
utterances() {
  local speaker=${2%:*} count=0
  [[ $2 != *:* ]] || count=${2#*:}
  # shellcheck disable=SC2016  # it is an awk program
  find -L "$audio" -path "*/$1/$speaker/*" -name '*.trans.txt' -print0 | sort -z | xargs -0 -r awk -v count="$count" '
    !count || NR <= count { sub(/\r$/, ""); file = FILENAME; sub(/[^\/]*$/, $1 ".flac", file); split($1, id, "-"); $1 = ""
                            printf "%04d-%s-%s\t%s\t%s\n", id[1], id[2], id[3], file, substr($0, 2) }' |
    grep . || fail "$audio has no $1/$speaker"
}
test_clean() { for speaker in $1; do utterances test-clean "$speaker"; done; }

make_set() {
  local data=$egs/data/$1
  mkdir -p "$data"
  sort | data=$data awk -F'\t' '{ data = ENVIRON["data"]
    print $1, $2
    print $1, $3 >(data "/text")
    print $1, substr($1, 1, 4) >(data "/utt2spk") }' | piped 'flac -cds' >"$data/wav.scp"
}
{ utterances train-clean-5 '*'; test_clean "$train_speakers"; } | make_set train
test_clean "$dev_speakers" | make_set dev
test_clean "$test_speakers" | make_set test

mkdir -p "$egs/lm"
clean "$text" >"$egs/lm/train.txt"
test_clean "$train_speakers" | sort | cut -f3 >"$egs/lm/dev.txt"
# The words of the training transcripts and those that the text has twice, without stress.
awk 'part == 1 { for (i = 2; i <= NF; i++) count[$i] = 2 }
     part == 2 { for (i = 1; i <= NF; i++) count[$i]++ }
     part == 3 && count[$1] >= 2' \
  part=1 "$egs/data/train/text" part=2 "$egs/lm/train.txt" part=3 <(unstressed "$lexicon") >"$egs/lexicon.txt"
exec "$gmm" --system tri2b --prune 0,10,18 "${@:5}" "$egs"
