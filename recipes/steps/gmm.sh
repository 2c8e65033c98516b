#!/usr/bin/env bash
# From audio, transcripts and a lexicon to a tree, alignments and a graph, with Kaldi's stock scripts.
# shellcheck disable=SC1091  # path.sh and utils/ are those of the egs directory and of Kaldi
set -euo pipefail
# shellcheck disable=SC2034  # Kaldi's parse_options.sh prints it
help_message="Usage: KALDI_ROOT=... $0 [options] EGS
EGS holds lexicon.txt, and wav.scp, text and utt2spk in data/train and in each set to decode.
Its lm/train.txt[.gz] is the language model's text; without one, the training transcripts are.
  --system tri3b      the last system: tri2b (LDA+MLLT) or tri3b (adapted to speakers)
  --sets 'dev test'   the sets to decode
  --leaves 2500       the most leaves of its tree
  --gaussians 20000
  --prune 0           the trigram's count thresholds, as for 'loglin ngram train'
  --stage 1           1 MFCCs, 2 lang, 3 mono, 4 tri1, 5 tri2b, 6 tri3b, 7 graph, 8 decoding
  --stop-stage 8      only the GMM's rows of the results, and fMLLR on MFCCs, need stage 8
  --nj N              jobs; by default the cores
  --cmd run.pl
  --overwrite false   replace features, lang directories and systems that this script did not make"
system=tri3b sets="dev test" leaves=2500 gaussians=20000 prune=0 stage=1 stop_stage=8 nj=$(nproc) cmd=run.pl
overwrite=false

fail() { echo "$0: $1" >&2; exit 1; }
case ${1:-} in -h | --help) echo "$help_message"; exit 0 ;; esac
[ -d "${KALDI_ROOT:-}/egs/wsj/s5/steps" ] || fail "set KALDI_ROOT to a Kaldi checkout, which has egs/wsj/s5/steps"
KALDI_ROOT=$(realpath "$KALDI_ROOT")
set +u
. "$KALDI_ROOT/egs/wsj/s5/utils/parse_options.sh"
set -u
[ $# -eq 1 ] || { echo "$help_message" >&2; exit 2; }
[[ $system == tri[23]b ]] || fail "--system must be tri2b or tri3b"
cd "$1"
for set in train $sets; do
  for file in lexicon.txt data/"$set"/{wav.scp,text,utt2spk}; do
    [ -s "$file" ] || fail "$1/$file is missing or empty"
  done
done

[[ $(realpath lexicon.txt) != "$(pwd -P)"/data/local/* ]] || fail "lexicon.txt links into data/local, which is made anew; copy it"
if [ ! -e .made_by_gmm_sh ] && [ "$overwrite" != true ]; then
  outputs=(data/{lang,lang_test} data/local/{dict,lang} data/train_short exp/{mono,tri1,tri2b,tri3b}{,_ali})
  for set in train $sets; do outputs+=("data/$set/feats.scp"); done
  for output in "${outputs[@]}"; do
    [ ! -e "$output" ] || fail "$1/$output exists, and this script did not make it; --overwrite true replaces it"
  done
fi
touch .made_by_gmm_sh

for scripts in steps utils; do
  [ -e $scripts ] || ln -sfn "$KALDI_ROOT/egs/wsj/s5/$scripts" $scripts
done
[ -e path.sh ] || cat >path.sh <<END
export KALDI_ROOT=$(printf %q "$KALDI_ROOT") LC_ALL=C
export PATH=\$PWD/utils:\$KALDI_ROOT/tools/openfst/bin:\$PATH
[ ! -f "\$KALDI_ROOT/tools/config/common_path.sh" ] || . "\$KALDI_ROOT/tools/config/common_path.sh"
END
set +u
. ./path.sh
set -u
export LC_ALL=C
# Jobs fill the cores already, and BLAS threads that wait for one can slow transform-feats thirtyfold.
export OPENBLAS_NUM_THREADS=${OPENBLAS_NUM_THREADS:-1} OMP_NUM_THREADS=${OMP_NUM_THREADS:-1}
command -v gmm-est >/dev/null || fail "Kaldi's programs are neither built in $KALDI_ROOT nor on PATH"
command -v loglin >/dev/null || fail "loglin is not on PATH"

runs() { [ "$stage" -le "$1" ] && [ "$1" -le "$stop_stage" ]; }
smaller() { echo $(($1 < $2 ? $1 : $2)); }
jobs_for() { smaller "$nj" "$(wc -l <"$1/spk2utt")"; } # Kaldi splits by speaker
align() { "steps/align_$1.sh" --nj "$(jobs_for data/train)" --cmd "$cmd" data/train data/lang "exp/$2" "exp/$2_ali"; }
clean() { sed '1s/^\xef\xbb\xbf//; s/\r$//' "$@" | awk 'NF { $1 = $1; print }'; }

# Of the first recording, from its WAV header, which follows its key and a blank.
sample_rate() {
  wav-copy "scp:head -n 1 data/train/wav.scp |" ark:conf/first.ark || return
  od -An -tu4 -N4 -j $(($(awk '{ print $1; exit }' data/train/wav.scp | wc -c) + 24)) conf/first.ark
  rm conf/first.ark
}

if runs 1; then
  for set in train $sets; do
    # Not utils/fix_data_dir.sh, which deletes every line that another table lacks.
    rm -rf data/"$set"/{feats.scp,cmvn.scp,utt2dur,utt2num_frames,reco2dur,split[0-9]*}
    for file in data/"$set"/{wav.scp,text,utt2spk,segments}; do
      [ ! -e "$file" ] || sed '1s/^\xef\xbb\xbf//; s/\r$//; /^\s*$/d' "$file" | sort -k1,1 -o "$file"
    done
    utils/utt2spk_to_spk2utt.pl "data/$set/utt2spk" >"data/$set/spk2utt"
    utils/validate_data_dir.sh --non-print --no-feats "data/$set" || fail "the tables in data/$set disagree, as shown above"
    if [ ! -e conf/mfcc.conf ]; then
      mkdir -p conf
      rate=$(sample_rate) || fail "Kaldi reads WAV; for other audio, put a pipe in wav.scp: NAME sox FILE -t wav - |"
      printf '%s\n' --use-energy=false --allow-downsample=true --sample-frequency="$(smaller "$rate" 16000)" >conf/mfcc.conf
    fi
    steps/make_mfcc.sh --nj "$(jobs_for "data/$set")" --cmd "$cmd" "data/$set"
    steps/compute_cmvn_stats.sh "data/$set"
    utils/validate_data_dir.sh --non-print "data/$set" || fail "some recordings of data/$set gave no features; see data/$set/log"
  done
fi

if runs 2; then
  dict=data/local/dict
  rm -rf $dict data/local/lang data/lang data/lang_test
  mkdir -p $dict
  { echo '<OOV> SPN'; clean lexicon.txt; } | sort -u >$dict/lexicon.txt
  printf '%s\n' SIL SPN >$dict/silence_phones.txt
  echo SIL >$dict/optional_silence.txt
  echo SIL SPN >$dict/extra_questions.txt
  cut -d' ' -f2- -s $dict/lexicon.txt | tr ' ' '\n' | sort -u | grep -vxE 'SIL|SPN' >$dict/nonsilence_phones.txt
  utils/prepare_lang.sh $dict '<OOV>' data/local/lang data/lang

  text=data/local/transcripts.txt
  clean data/train/text | cut -d' ' -f2- -s >$text
  for own in lm/train.txt.gz lm/train.txt; do [ ! -e $own ] || text=$own; done
  loglin ngram train $text --order 3 --prune "$prune" --vocab data/lang/words.txt --unknown '<OOV>' \
    --output data/local/trigram.arpa.gz
  utils/format_lm.sh data/lang data/local/trigram.arpa.gz $dict/lexicon.txt data/lang_test
fi

if runs 3; then
  # A flat start aligns short utterances best.
  utils/subset_data_dir.sh --shortest data/train "$(smaller 1000 "$(wc -l <data/train/utt2spk)")" data/train_short
  steps/train_mono.sh --nj "$(jobs_for data/train_short)" --cmd "$cmd" --boost-silence 1.25 \
    data/train_short data/lang exp/mono
  align si mono
fi

if runs 4; then
  steps/train_deltas.sh --cmd "$cmd" $((leaves * 4 / 5)) $((gaussians / 2)) data/train data/lang exp/mono_ali exp/tri1
  align si tri1
fi

if runs 5; then
  steps/train_lda_mllt.sh --cmd "$cmd" --splice-opts '--left-context=4 --right-context=4' --dim 45 \
    "$leaves" "$gaussians" data/train data/lang exp/tri1_ali exp/tri2b
  align si tri2b
fi

if runs 6 && [ "$system" = tri3b ]; then
  steps/train_sat.sh --cmd "$cmd" "$leaves" "$gaussians" data/train data/lang exp/tri2b_ali exp/tri3b
  align fmllr tri3b
fi

if runs 7; then
  utils/mkgraph.sh data/lang_test "exp/$system" "exp/$system/graph"
fi

if runs 8; then
  decode=steps/decode.sh
  [ "$system" = tri2b ] || decode=steps/decode_fmllr.sh
  for set in $sets; do
    $decode --nj "$(jobs_for "data/$set")" --cmd "$cmd" --skip-scoring true \
      "exp/$system/graph" "data/$set" "exp/$system/decode_$set"
  done
fi
