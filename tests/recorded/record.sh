#!/usr/bin/env bash
# Fills files/ with what Kaldi, KenLM and rnnlm make of a little of the demo corpus, so that the tests
# can compare with those programs where they are not installed. Needs them all on PATH, and soundfile.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
demo=$here/../../data
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
mkdir -p "$here/files"
cd "$here/files"

python -c 'import sys, soundfile as s; s.write(sys.argv[2], *s.read(sys.argv[1], 2400, 16000, dtype="int16"))' \
  "$demo/samples/test00-00.flac" speech.wav
while read -r name options; do
  # shellcheck disable=SC2086
  compute-mfcc-feats --dither=0 $options "scp:echo $name speech.wav |" ark:-
done <"$here/mfcc_options.txt" >mfcc.ark

compute-mfcc-feats --dither=0 "scp:echo u speech.wav |" ark:plain.ark
add-deltas ark:plain.ark ark:deltas.ark
for method in 2 3 5; do # CM, CM2 and CM3
  copy-feats --compress --compression-method=$method ark:plain.ark ark:-
done >compressed.ark
copy-feats ark:compressed.ark ark:decompressed.ark

cat >"$work/topo" <<END
<Topology> <TopologyEntry> <ForPhones> 1 2 3 </ForPhones>
<State> 0 <ForwardPdfClass> 0 <SelfLoopPdfClass> 1 <Transition> 0 0.5 <Transition> 1 0.5 </State>
<State> 1 </State> </TopologyEntry> </Topology>
END
gmm-init-mono "$work/topo" 1 "$work/mdl" /dev/null
copy-transition-model --binary=true "$work/mdl" chain.mdl
copy-transition-model --binary=false chain.mdl chain.txt
echo u 1 2 3 4 5 6 | ali-to-pdf chain.mdl ark:- ark,t:chain_pdfs.txt

system=$demo/exp/tri2b_ali
pdfs=$(cat "$demo/exp/tri2b/graph/num_pdfs")
python -c "print('u [', *['0 ' * $pdfs] * 60, ']', sep='\n')" >"$work/zeros"
echo u 20 30 | compile-train-graphs "$system/tree" "$system/final.mdl" "$demo/data/lang/L.fst" ark:- ark:- |
  align-compiled-mapped --transition-scale=0.7 --self-loop-scale=0.2 --beam=1000 \
    "$system/final.mdl" ark:- "ark:$work/zeros" ark:/dev/null ark,t:alignment_score.txt

head -n 60 "$demo/lm/dev.txt" >text.txt
lmplz -o 3 --prune 0 1 -S 50M -T "$work" <text.txt >lm.arpa
build_binary trie lm.arpa lm.trie
build_binary -q 6 -b 4 -a 255 trie lm.arpa lm.quantised.trie
{ printf '%s\n' '<eps>' '#0' '<unk>' '<s>' '</s>'; tr ' ' '\n' <text.txt | LC_ALL=C sort -u; } |
  awk '{ print $1, NR - 1 }' >words.txt
awk -F '\t' -v OFS='\t' 'NR == FNR { split($0, pair, " "); id[pair[1]] = pair[2]; next }
  NF > 1 { n = split($2, gram, " "); $2 = id[gram[1]]; for (i = 2; i <= n; i++) $2 = $2 " " id[gram[i]] } 1' \
  words.txt lm.arpa | arpa-to-const-arpa --unk-symbol=2 --bos-symbol=3 --eos-symbol=4 - G.carpa
arpa2fst --disambig-symbol='#0' --read-symbol-table=words.txt lm.arpa G.fst
fstconvert --fst_type=const --fst_align G.fst G.aligned.fst
fstsymbols --isymbols=words.txt --osymbols=words.txt G.fst G.symbols.fst

head -n 3 text.txt >"$work/three"
for _ in {1..50}; do cat "$work/three"; done >"$work/train"
(cd "$work" && rnnlm -train train -valid three -rnnlm model -hidden 6 -class 4 -bptt 4 -independent -binary)
cp "$work/model" rnnlm.bin
rnnlm -rnnlm rnnlm.bin -test "$work/three" -debug 2 | awk '/^[0-9]+\t/ { print $2 }' >rnnlm_probabilities.txt

python -c 'import random; random.seed(0)
for name in "ref", "hyp":
    with open(f"{name}.txt", "w") as file:
        for key in range(10, 30):
            print(key, *random.choices("abc", k=random.randint(1, 8)), file=file)'
compute-wer --text ark:ref.txt ark:hyp.txt >wer.txt
align-text --special-symbol='***' ark:ref.txt ark:hyp.txt ark,t:aligned.txt
