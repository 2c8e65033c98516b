#!/usr/bin/env bash
# Makes the synthetic demo corpus anew, in the directory above this script.
# Needs espeak-ng, sox, Kaldi's programs and KenLM's lmplz on PATH.
set -euo pipefail
[ $# -eq 2 ] || { echo "usage: $0 KALDI_ROOT/egs/wsj/s5 SCRATCH_DIR" >&2; exit 2; }
here=$(cd "$(dirname "$0")" && pwd)
scripts=$(cd "$1" && pwd)
mkdir -p "$2" && cd "$2"
ln -sfn "$scripts/steps" steps
ln -sfn "$scripts/utils" utils
export LC_ALL=C PATH=$PWD/utils:$PATH
touch path.sh

python3 "$here/synthesise.py"
mkdir -p conf mfcc
echo --use-energy=false >conf/mfcc.conf
for set in train dev test; do
  # By hand, since steps/make_mfcc.sh would write absolute paths.
  utt2spk_to_spk2utt.pl data/$set/utt2spk >data/$set/spk2utt
  compute-mfcc-feats --config=conf/mfcc.conf --dither=0 scp:data/$set/wav.scp ark:- |
    copy-feats --compress=true ark:- ark,scp:mfcc/$set.ark,data/$set/feats.scp
  compute-cmvn-stats --spk2utt=ark:data/$set/spk2utt scp:data/$set/feats.scp \
    ark,scp:mfcc/cmvn_$set.ark,data/$set/cmvn.scp
done

utils/prepare_lang.sh data/local/dict '<unk>' data/local/lang data/lang
lmplz -o 2 -S 100M --discount_fallback --prune 0 3 <lm/train.txt.gz | gzip >lm/first_pass.arpa.gz
utils/format_lm.sh data/lang lm/first_pass.arpa.gz data/local/dict/lexicon.txt data/lang_test

quick=(--num-iters 12 --max-iter-inc 9 --realign-iters "4 8")
steps/train_mono.sh --nj 1 --totgauss 400 --num-iters 14 --max-iter-inc 10 \
  --realign-iters "1 2 3 4 6 8 10 12" data/train data/lang exp/mono
steps/train_deltas.sh "${quick[@]}" 400 1500 data/train data/lang exp/mono exp/tri1
steps/train_lda_mllt.sh "${quick[@]}" --mllt-iters "2 5" --splice-opts "--left-context=3 --right-context=3" \
  --dim 30 500 2000 data/train data/lang exp/tri1 exp/tri2b
steps/align_si.sh --nj 2 data/train data/lang exp/tri2b exp/tri2b_ali
steps/align_si.sh --nj 1 data/dev data/lang exp/tri2b exp/tri2b_ali_dev
utils/mkgraph.sh data/lang_test exp/tri2b exp/tri2b/graph
for set in dev test; do
  steps/decode.sh --nj 1 --skip-scoring true exp/tri2b/graph data/$set exp/tri2b/decode_$set
done

gzip -nf exp/tri2b/graph/HCLG.fst
mkdir -p samples data/samples
for key in test00-00 test01-00; do
  sox audio/$key.wav samples/$key.flac
  echo "$key samples/$key.flac"
done >data/samples/wav.scp
for file in text utt2spk; do grep '^test0[01]-00 ' data/test/$file >data/samples/$file; done
cp --parents -t "$here/.." conf/mfcc.conf mfcc/* lm/* samples/* data/samples/* \
  data/{train,dev,test}/{feats.scp,cmvn.scp,text,utt2spk,spk2utt} \
  data/lang/{L.fst,L_disambig.fst,words.txt,phones.txt,oov.txt,oov.int,topo,phones/{word_boundary,disambig,silence}.int} \
  data/lang_test/{G.fst,words.txt} \
  exp/tri2b{,_ali}/{final.mdl,final.mat,tree,cmvn_opts,splice_opts} \
  exp/tri2b_ali/phones.txt exp/tri2b_ali{,_dev}/{ali.*.gz,num_jobs} \
  exp/tri2b/graph/{HCLG.fst.gz,words.txt,phones.txt,num_pdfs,phones/word_boundary.int} \
  exp/tri2b/decode_{dev,test}/{lat.*.gz,num_jobs}
