#!/usr/bin/env bash
# Rescores a decode directory. It takes the place of Kaldi's steps/lmrescore_const_arpa.sh.
# shellcheck disable=SC2034,SC2154
stage=1 lm='' weights='' rescore_opts='' skip_scoring=false scoring_opts=''

arguments=5
usage="[options] <old-lang-dir> <new-lang-dir> <data-dir> <input-decode-dir> <output-decode-dir>
 e.g.: $0 --lm 'rnnme.lm 4gram.bin' --weights 0.6,0.4 data/lang_test data/lang_test data/dev \\
         exp/tri3/decode_dev exp/tri3/decode_dev_rnnme
Takes the costs of <old-lang-dir>/G.fst out of the lattices and puts a new model's in, a job for each archive.
Options:
  --lm 'FILE ...'        RNNMEs, ARPA files or KenLM binaries (default: <new-lang-dir>/G.carpa)
  --weights 0.6,0.4      their weights (default: equal)
  --rescore-opts '...'   for loglin lattice rescore, such as '--acoustic-scale 1' for chain models
  --stage 1              2 only scores
  --skip-scoring false
  --scoring-opts '...'   for local/score.sh or, where there is none, for loglin score"
. "$(dirname "$(realpath "$0")")/common.sh"

old_lang=$1 new_lang=$2 data=$3 input=$4 dir=$5
cmp -s "$old_lang/words.txt" "$new_lang/words.txt" ||
  fail "$old_lang/words.txt and $new_lang/words.txt must both exist and be the same"
[ ! "$input" -ef "$dir" ] || fail "$dir holds the lattices to rescore; write to another directory"

read -ra models <<<"$lm"
[ -n "$lm" ] || models=("$new_lang/G.carpa")
read -ra options <<<"$rescore_opts"
for model in "${models[@]}"; do options+=(--lm "$model"); done
[ ! -f "$old_lang/oov.txt" ] || options=(--unknown "$(tr -d '\r\n' <"$old_lang/oov.txt")" "${options[@]}")

if [ "$stage" -le 1 ]; then
  [ -f "$input/lat.1.gz" ] || fail "$input/lat.1.gz is missing"
  nj=$(tr -d '\r\n' <"$input/num_jobs")
  run_jobs "$dir" rescorelm "$nj" "$input/lat.@JOB@.gz" "$old_lang"/{G.fst,words.txt} "${options[@]#--*=}" -- \
    loglin lattice rescore "ark:$input/lat.@JOB@.gz" ark:@OUT@/lat.1.gz --words "$old_lang/words.txt" \
    --old-lm "$old_lang/G.fst" ${weights:+--weights "$weights"} "${options[@]}"
  [ ! -f "$input/frame_subsampling_factor" ] || cp "$input/frame_subsampling_factor" "$dir"
  gather_lattices "$dir"
fi

score "$data" "$new_lang" "$dir"
