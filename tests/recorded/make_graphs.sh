#!/usr/bin/env bash
# Fills graphs/ with tiny systems of many shapes, and the graph that Kaldi makes for each.
# Needs Kaldi's programs on PATH.
set -euo pipefail
[ $# -eq 2 ] || { echo "usage: $0 KALDI_ROOT/egs/wsj/s5 SCRATCH_DIR" >&2; exit 2; }
out=$(cd "$(dirname "$0")" && pwd)/graphs
scripts=$(cd "$1" && pwd)
mkdir -p "$2" && cd "$2"
ln -sfn "$scripts/utils" utils
export LC_ALL=C PATH=$PWD/utils:$PATH
touch path.sh

# A tree that asks at random about the phones around, down to a depth of two.
random_tree() { # LANG WIDTH CENTRE
  python3 - "$@" <<'END'
import itertools, random, re, sys
topo, width, centre = open(f"{sys.argv[1]}/topo").read(), int(sys.argv[2]), int(sys.argv[3])
classes = {
    int(phone): 1 + max(map(int, re.findall(r"PdfClass> (\d+)", entry)))
    for entry in topo.split("<TopologyEntry>")[1:]
    for phone in re.search(r"<ForPhones>([\d\s]+)", entry)[1].split()
}
random.seed(width)
pdfs, places = itertools.count(), [place for place in range(width) if place != centre]
def node(depth):
    if not depth or not places or random.random() < 0.2:
        return f"CE {next(pdfs)}"
    yes = " ".join(map(str, sorted(random.sample([0, *classes], len(classes) // 2))))
    return f"SE {random.choice(places)} [ {yes} ] {{ {node(depth - 1)} {node(depth - 1)} }}"
table = [f"TE -1 {count} ( {' '.join(node(2) for _ in range(count))} )" for count in classes.values()]
order = sorted(range(len(table)), key=list(classes).__getitem__)
print(f"ContextDependency {width} {centre} ToPdf TE {centre} {len(table) + 1} ( NULL", *(table[i] for i in order), ") EndContextDependency")
END
}

# The lang directory lacks the pronunciations of added.txt, and Kaldi's graph has them.
system() { # NAME WIDTH CENTRE TOPOLOGY LEXICON [OPTIONS OF prepare_lang.sh]
  name=$1 width=$2 centre=$3 topology=$4 lexicon=$5 scale=0.1
  shift 5
  rm -rf "$name" "${out:?}/$name"
  for part in old all; do
    dict=$name/dict_$part
    mkdir -p "$dict"
    printf '%s\n' SIL | tee "$dict/silence_phones.txt" >"$dict/optional_silence.txt"
    printf '%s\n' a b c >"$dict/nonsilence_phones.txt"
    if [ $part = all ]; then cat "$out/lexicon.txt" "$out/added.txt"; else cat "$out/lexicon.txt"; fi >"$dict/lexiconp.txt"
    if [ "$lexicon" = silprob ]; then
      # Most words, and the added ones, have the usual probability of silence and no corrections.
      awk '{ $2 = $2 (NR % 4 == 1 && NR < 10 ? " 0." NR " 1." NR " 0.8" : " 0.3 1 1"); print }' \
        "$dict/lexiconp.txt" >"$dict/lexiconp_silprob.txt"
      printf '%s\n' '<s> 0.8' '</s>_s 2.1' '</s>_n 0.4' 'overall 0.3' >"$dict/silprob.txt"
    fi
    prepare_lang.sh "$@" "$dict" '<unk>' "$name/tmp_$part" "$name/$part"
  done
  lang=$name/all
  case $topology in
  chain)
    scale=1.0
    python3 "$scripts/steps/nnet3/chain/gen_topo.py" "$(cat "$lang/phones/nonsilence.csl")" \
      "$(cat "$lang/phones/silence.csl")" >"$lang/topo" ;;
  skips) sed -i 's|<Transition> 0 0.75 <Transition> 1 0.25|<Transition> 0 0.5 <Transition> 1 0.3 <Transition> 2 0.2|
                 s|<Transition> 1 0.75 <Transition> 2 0.25|<Transition> 2 0.9 <Transition> 3 0.1|' "$lang/topo" ;;
  esac
  random_tree "$lang" "$width" "$centre" >"$name/tree"
  gmm-init-model-flat --dim=1 "$name/tree" "$lang/topo" "$name/final.mdl"
  arpa2fst --disambig-symbol=#0 --read-symbol-table="$lang/words.txt" "$out/lm.arpa" "$lang/G.fst"
  mkgraph.sh --self-loop-scale $scale "$lang" "$name" "$name/graph"

  mkdir -p "$out/$name"/{lang,graph}
  cp "$name/tree" "$out/$name"
  copy-transition-model "$name/final.mdl" "$out/$name/final.mdl"
  cp "$name"/old/{L_disambig.fst,words.txt,phones.txt} "$out/$name/lang"
  cp "$name/graph/words.txt" "$out/$name/graph"
  gzip -9n <"$name/graph/HCLG.fst" >"$out/$name/graph/HCLG.fst.gz"
}

plain=(--position-dependent-phones false)
system monophone 1 0 usual plain "${plain[@]}" --sil-prob 0
system triphone 3 1 usual silprob
system right_biphone 2 0 skips plain "${plain[@]}" --sil-prob 0.2
system quinphone 5 2 usual plain "${plain[@]}" --num-sil-states 3
system chain 2 1 chain silprob "${plain[@]}"
