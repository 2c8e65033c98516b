#!/usr/bin/env bash
# Rescores a Kaldi decode directory with loglin. It takes the place of steps/lmrescore_const_arpa.sh, with the
# same arguments and directories, and is run from the same egs directory.
set -euo pipefail

cmd=run.pl
skip_scoring=false
stage=1
scoring_opts=
lm=            # new models, separated by spaces; by default <new-lang-dir>/G.carpa
weights=
rescore_opts=
num_threads=1

echo "$0 $*"
set +eu  # Kaldi's helpers expect neither.
[ -f path.sh ] && . ./path.sh
. ./utils/parse_options.sh || exit 1
set -eu

if [ $# != 5 ]; then
  cat >&2 <<USAGE
Usage: $0 [options] <old-lang-dir> <new-lang-dir> <data-dir> <input-decode-dir> <output-decode-dir>
Takes the costs of <old-lang-dir>/G.fst out of the lattices, puts a new model's in, and scores the result.
 e.g.: $0 --lm "rnnme.lm 4gram.bin" --weights 0.6,0.4 data/lang_test data/lang_test data/dev \\
         exp/tri3/decode_dev exp/tri3/decode_dev_rnnme
Options:
  --lm "FILE ..."        RNNMEs, ARPA files or KenLM binaries (default: <new-lang-dir>/G.carpa)
  --weights 0.6,0.4      their weights (default: equal)
  --rescore-opts "..."   for loglin lattice rescore, such as "--beam 6"
  --cmd run.pl           how to run the job
  --num-threads 1        its threads
  --stage 1              2 only scores
  --skip-scoring false
  --scoring-opts "..."   for local/score.sh or, where there is none, for loglin score
USAGE
  exit 1
fi

old_lang=$1 new_lang=$2 data=$3 input=$4 output=$5

if ! cmp -s "$old_lang/words.txt" "$new_lang/words.txt"; then
  echo "$0: $old_lang/words.txt and $new_lang/words.txt must both exist and be the same" >&2
  exit 1
fi

read -ra models <<<"$lm"
[ -n "$lm" ] || models=("$new_lang/G.carpa")
read -ra options <<<"$rescore_opts"
for model in "${models[@]}"; do options+=(--lm "$model"); done
[ -z "$weights" ] || options+=(--weights "$weights")
[ ! -f "$old_lang/oov.txt" ] || options=(--unknown "$(tr -d '\r\n' <"$old_lang/oov.txt")" "${options[@]}")

if [ "$stage" -le 1 ]; then
  # $cmd joins its arguments into a shell line, where a word such as <unk> would be a redirection. So the
  # command goes into a file, quoted, which also shows how to run it again.
  mkdir -p "$output/log"
  printf '%q ' loglin lattice rescore "$input" "$output" --words "$old_lang/words.txt" \
    --old-lm "$old_lang/G.fst" --threads "$num_threads" "${options[@]}" >"$output/log/rescorelm.sh"
  $cmd --num-threads "$num_threads" "$output/log/rescorelm.log" bash "$output/log/rescorelm.sh"
fi

if ! $skip_scoring && [ "$stage" -le 2 ]; then
  read -ra options <<<"$scoring_opts"
  if [ -x local/score.sh ]; then
    local/score.sh --cmd "$cmd" ${options[@]+"${options[@]}"} "$data" "$new_lang" "$output"
  else
    loglin score ${options[@]+"${options[@]}"} "$data" "$new_lang" "$output"
  fi
fi
