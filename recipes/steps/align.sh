#!/usr/bin/env bash
# Aligns transcripts with a log-linear model. It takes the place of Kaldi's steps/align_si.sh.
# shellcheck disable=SC2034,SC2154
nj=4 stage=0 transform_dir='' beam='' retry_beam=''

arguments=4
usage="[options] <data-dir> <lang-dir> <model-dir> <align-dir>
 e.g.: $0 --nj 4 data/train data/lang exp/loglin exp/loglin_ali
Options:
  --transform-dir DIR    fMLLR transforms, for a model trained on them
  --beam, --retry-beam   (defaults: see loglin am align --help)
  --nj 4                 jobs; at most the number of speakers
  --stage 0              1 does nothing"
. "$(dirname "$(realpath "$0")")/common.sh"

data=$1 lang=$2 model=$3 dir=$4
[ "$stage" -le 0 ] || exit 0
[ ! "$transform_dir" -ef "$dir" ] || fail "$dir holds the transforms to read; align into another directory"
refuse_files "$dir" lat.1.gz
if [ -d "$dir/graph" ] || [ -f "$dir/final.loglin" ]; then
  cmp -s "$model/final.mdl" "$dir/final.mdl" || fail "$dir holds another system; align into another directory"
fi

split_data "$data" "$nj"
run_jobs "$dir" align "$nj" "$model"/final.{loglin,mdl} "$lang"/{L.fst,words.txt,oov.txt}* \
  "${data_files[@]}" ${transform_dir:+"$transform_dir"/trans.*} -- \
  loglin am align "$model" "$lang" "$part" @OUT@ ${transform_dir:+--transform-dir "$transform_dir"} \
  ${beam:+--beam "$beam"} ${retry_beam:+--retry-beam "$retry_beam"}

rm -f "$dir/ali.1.gz"
for name in final.mdl tree phones.txt final.mat splice_opts cmvn_opts delta_opts; do
  if [ ! -f "$model/$name" ]; then
    rm -f "$dir/$name"  # another system's would change the features
  elif ! cmp -s "$model/$name" "$dir/$name"; then  # the two directories may be one
    cp "$model/$name" "$dir"
  fi
done
gather_jobs "$dir" ali.1.gz trans.1
