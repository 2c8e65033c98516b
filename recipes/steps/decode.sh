#!/usr/bin/env bash
# Decodes with a log-linear model. It takes the place of Kaldi's steps/decode.sh.
# shellcheck disable=SC2034,SC2154
nj=4 stage=0 srcdir='' transform_dir='' skip_scoring=false scoring_opts=''
acwt='' beam='' lattice_beam='' max_active=''

arguments=3
usage="[options] <graph-dir> <data-dir> <decode-dir>
 e.g.: $0 --nj 4 exp/tri2b/graph data/dev exp/loglin/decode_dev
Options:
  --srcdir DIR           the model's directory (default: the one above <decode-dir>)
  --transform-dir DIR    fMLLR transforms, for a model trained on them
  --acwt, --beam, --lattice-beam, --max-active    (defaults: see loglin decode --help)
  --nj 4                 jobs; at most the number of speakers
  --stage 0              1 only scores
  --skip-scoring false
  --scoring-opts '...'   for local/score.sh or, where there is none, for loglin score"
. "$(dirname "$(realpath "$0")")/common.sh"

graph=$1 data=$2 dir=$3
model=${srcdir:-$(dirname "$dir")}

if [ "$stage" -le 0 ]; then
  refuse_files "$dir" trans.1 ali.1.gz
  if [ -f "$dir/lat.1.gz" ] && [ -f "$dir/../final.mdl" ] && [ ! -f "$dir/../final.loglin" ]; then
    fail "$dir holds lattices that may be those of the Kaldi model above it; remove them or write elsewhere"
  fi
  split_data "$data" "$nj"
  run_jobs "$dir" decode "$nj" "$model/final.loglin" "$graph"/HCLG.fst* "${data_files[@]}" \
    ${transform_dir:+"$transform_dir"/trans.*} -- \
    loglin decode "$model" "$graph" "$part" @OUT@ --restart-if-changed \
    ${transform_dir:+--transform-dir "$transform_dir"} \
    ${acwt:+--acoustic-scale "$acwt"} ${beam:+--beam "$beam"} \
    ${lattice_beam:+--lattice-beam "$lattice_beam"} ${max_active:+--max-active "$max_active"}
  gather_lattices "$dir"
fi

score "$data" "$graph" "$dir"
