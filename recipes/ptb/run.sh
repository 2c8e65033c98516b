#!/usr/bin/env bash
# Penn Treebank: the test perplexity of each kind of language model, alone and mixed with KN5.
# Usage: recipes/ptb/run.sh --work DIR [--data DIR] [--threads N]
# --data holds train.txt, valid.txt and test.txt; without it they come from the `treebank` package.
set -euo pipefail
here=$(dirname "$0")
. "$here/../path.sh"

usage() { sed -n '2,4s/^# //p' "$0" >&2; exit 2; }
work='' data='' threads=()
while (($#)); do
  (($# >= 2)) || usage
  case $1 in
    --work) work=$2 ;;
    --data) data=$2 ;;
    --threads) threads=(--threads "$2") ;;
    *) usage ;;
  esac
  shift 2
done
[[ -n $work ]] || usage
mkdir -p "$work"

if [[ -z $data ]]; then
  data=$work
  for name in train valid test; do
    python -c "import treebank; print(treebank.penn['$name'])" >"$data/$name.txt"
  done
fi

perplexity() {
  loglin -q lm perplexity "$data/test.txt" "$@" "${threads[@]}" |
    awk 'NF == 2 && $1 == "perplexity" { printf "%.1f", $2 }'
}

row() { # a name, then how to score the model
  local name=$1 alone mixed
  shift
  alone=$(perplexity "$@")
  mixed=$(perplexity "$@" --lm "$work/kn5.bin" --tune "$data/valid.txt")
  echo "| $name | $alone | $mixed |"
}

# A model is trained again only if its options or the text have changed.
train() {
  local model=$work/$1.lm wanted
  shift
  wanted="$* $(cat "$data/train.txt" "$data/valid.txt" | cksum)"
  [[ -f $model && -f $model.made && $(<"$model.made") == "$wanted" ]] && return
  rm -f "$model.made"
  loglin lm train "$data/train.txt" --valid "$data/valid.txt" --output "$model" --restart-if-changed \
    "$@" "${threads[@]}" >&2
  echo "$wanted" >"$model.made"
}

loglin ngram train "$data/train.txt" --order 5 --output "$work/kn5.bin" "${threads[@]}" >&2
train maxent --hidden 0
train sigmoid --cell sigmoid --hidden 256 --epochs 4
train feedforward --cell feedforward --order 0 --epochs 6
train lstm --order 0
train default

{
  echo "| model | alone | with KN5 |"
  echo "|---|---|---|"
  kn5=$(perplexity --lm "$work/kn5.bin")
  echo "| KN5 | $kn5 | |"
  row "maximum entropy" --lm "$work/maxent.lm"
  row "sigmoid 256 and table, 4 epochs" --lm "$work/sigmoid.lm"
  row "feed-forward, 6 epochs" --lm "$work/feedforward.lm"
  row "LSTM" --lm "$work/lstm.lm"
  row "LSTM and table (the default)" --lm "$work/default.lm"
  row "the same, dynamic" --lm "$work/default.lm" --dynamic
} | tee "$work/results.md"
