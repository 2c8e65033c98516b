#!/usr/bin/env bash
# Fills chain/ with a small chain system that Kaldi trains on the demo corpus. Needs Kaldi's programs on PATH.
set -euo pipefail
[ $# -eq 2 ] || { echo "usage: $0 KALDI_ROOT/egs/wsj/s5 SCRATCH_DIR" >&2; exit 2; }
here=$(cd "$(dirname "$0")" && pwd)
demo=$here/../../data
scripts=$(cd "$1" && pwd)
mkdir -p "$2"/{dict,chain/configs} && cd "$2"
ln -sfn "$scripts/steps" steps
ln -sfn "$scripts/utils" utils
cp -R "$demo"/{data,mfcc,exp} .
export LC_ALL=C PATH=$PWD/utils:$PATH
touch path.sh

# The demo keeps only part of its lang directory. The rest follows from the paths of L.fst.
fstprint --isymbols=data/lang/phones.txt --osymbols=data/lang/words.txt data/lang/L.fst | awk '
  NF > 3 && $3 ~ /_[BIES]$/ {
    entry = ($3 ~ /_[BS]$/ ? $4 : prefix[$1]) " " substr($3, 1, length($3) - 2)
    if ($3 ~ /_[ES]$/) print entry; else prefix[$2] = entry
  }' | sort -u >dict/lexicon.txt
printf '%s\n' SIL SPN >dict/silence_phones.txt
echo SIL >dict/optional_silence.txt
sed -n 's/_B .*//p' data/lang/phones.txt | grep -vxFf dict/silence_phones.txt >dict/nonsilence_phones.txt
rm -rf lang
prepare_lang.sh dict '<unk>' lang_tmp lang
cmp lang/words.txt data/lang/words.txt
cmp lang/phones.txt data/lang/phones.txt
cp data/lang_test/G.fst lang
python steps/nnet3/chain/gen_topo.py "$(cat lang/phones/nonsilence.csl)" "$(cat lang/phones/silence.csl)" >lang/topo
steps/nnet3/chain/build_tree.sh --frame-subsampling-factor 3 \
  --context-opts "--context-width=2 --central-position=1" 150 data/train lang exp/tri2b_ali tree

pdfs=$(tree-info tree/tree | awk '/num-pdfs/ { print $2 }')
cat >chain/configs/network.xconfig <<XCONFIG
input dim=13 name=input
batchnorm-component name=norm input=input
relu-batchnorm-layer name=tdnn1 dim=96 input=Append(-2,-1,0,1,2)
relu-batchnorm-layer name=tdnn2 dim=96 input=Append(-3,0,3)
relu-batchnorm-layer name=tdnn3 dim=96 input=Append(-3,0,3)
output-layer name=output include-log-softmax=false dim=$pdfs
XCONFIG
python steps/nnet3/xconfig_to_configs.py --xconfig-file chain/configs/network.xconfig --config-dir chain/configs
cp tree/{tree,phones.txt} chain
copy-transition-model tree/final.mdl chain/final.mdl
gunzip -c tree/ali.*.gz | ali-to-phones tree/final.mdl ark:- ark:- |
  chain-est-phone-lm --num-extra-lm-states=50 ark:- phone_lm.fst
chain-make-den-fst chain/tree chain/final.mdl phone_lm.fst den.fst normalization.fst
features() { apply-cmvn --utt2spk="ark:data/$1/utt2spk" "scp:data/$1/cmvn.scp" "scp:data/$1/feats.scp" "ark:$1.ark"; }
features train
gunzip -c exp/tri2b_ali/ali.*.gz | ali-to-phones --write-lengths exp/tri2b_ali/final.mdl ark:- ark,t:- |
  chain-get-supervision --frame-subsampling-factor=3 --left-tolerance=5 --right-tolerance=5 \
    chain/tree chain/final.mdl ark:- ark:- |
  nnet3-chain-get-egs --left-context=9 --right-context=9 --num-frames=120,90,60 --frame-subsampling-factor=3 \
    normalization.fst ark:train.ark ark,s,cs:- ark:egs.ark
nnet3-init --srand=1 chain/configs/final.config net.raw
for epoch in {1..16}; do
  nnet3-chain-copy-egs --frame-shift=$((epoch % 3 - 1)) ark:egs.ark ark:- |
    nnet3-chain-shuffle-egs --srand="$epoch" ark:- ark:- | nnet3-chain-merge-egs --minibatch-size=16 ark:- ark:- |
    nnet3-chain-train --use-gpu=no --leaky-hmm-coefficient=0.1 --l2-regularize=0.00005 --apply-deriv-weights=false \
      "nnet3-copy --learning-rate=0.00$((4 - (epoch - 1) / 4)) net.raw - |" den.fst ark:- net.raw
done
echo 3 >chain/frame_subsampling_factor
mkgraph.sh --self-loop-scale 1.0 lang chain chain/graph

# Kaldi decodes the compressed output, so that the part of it that is kept gives the same lattices.
awk 'NR % 2' "$demo/data/dev/feats.scp" >data/dev/feats.scp
mkdir -p chain/data
for name in text utt2spk; do filter_scp.pl data/dev/feats.scp data/dev/$name >chain/data/$name; done
features dev
nnet3-compute --use-gpu=no --frame-subsampling-factor=3 net.raw ark:dev.ark ark:- |
  copy-feats --compress=true ark:- ark,scp:output.ark,output.scp
cd chain
mkdir -p decode_dev decode_raw
head -c "$(sed -n '5s/.*://p' ../output.scp)" ../output.ark | head -c -9 >output.ark # less the fifth key
latgen-faster-mapped --acoustic-scale=1 --beam=15 --lattice-beam=8 --max-active=7000 \
  final.mdl graph/HCLG.fst ark:../output.ark "ark:| gzip -n >decode_raw/lat.1.gz"
lattice-scale --acoustic-scale=10 "ark:gunzip -c decode_raw/lat.1.gz |" "ark:| gzip -n >decode_dev/lat.1.gz"
echo 1 | tee decode_raw/num_jobs >decode_dev/num_jobs
lattices="ark:gunzip -c decode_dev/lat.1.gz |"
for weight in {5..20}; do
  lattice-best-path --lm-scale="$weight" "$lattices" ark,t:- | int2sym.pl -f 2- graph/words.txt |
    compute-wer --text ark:data/text ark:- | sed -n "s/^%WER/$weight &/p"
done >kaldi_wer.txt
lattice-1best --lm-scale=10 "$lattices" ark:- |
  lattice-align-words graph/phones/word_boundary.int final.mdl ark:- ark:- |
  nbest-to-ctm --frame-shift=0.03 ark:- - | int2sym.pl -f 5 graph/words.txt >kaldi.ctm
gzip -nf graph/HCLG.fst
mkdir -p "$here/chain"
cp --parents -t "$here/chain" final.mdl tree frame_subsampling_factor output.ark kaldi* data/* decode_*/* \
  graph/{HCLG.fst.gz,words.txt,phones.txt,num_pdfs,phones/word_boundary.int}
