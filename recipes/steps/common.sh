# shellcheck shell=bash disable=SC2154
# Shared by the scripts beside it. They set their options' defaults, `usage` and `arguments`, then source this.
cmd=run.pl
num_threads=1

echo "$0 $*"
# shellcheck disable=SC2034  # printed by parse_options.sh on --help
help_message="Usage: $0 $usage
  --cmd run.pl           how to run jobs: run.pl, slurm.pl, queue.pl
  --num-threads 1        threads of each job"
[ ! -f path.sh ] || . ./path.sh
. ./utils/parse_options.sh || exit 1
set -euo pipefail  # only now: Kaldi's helpers expect none of these
[ $# -eq "$arguments" ] || { echo "$help_message" >&2; exit 1; }

fail() {
  echo "$0: $*" >&2
  exit 1
}

# refuse_files DIR NAME...: one num_jobs counts all of a directory's numbered files, so a new one would hide some.
refuse_files() {
  local name
  for name in "${@:2}"; do
    [ ! -e "$1/$name" ] || fail "$1 holds another run's $name; give this one a directory of its own"
  done
}

# run_jobs DIR NAME COUNT INPUT... -- COMMAND...
# Runs COMMAND through $cmd once for each job, with @JOB@ as the job's number and @OUT@ as its own directory,
# $jobs/NUMBER. Jobs that finished before, with the same command and inputs, are not repeated.
run_jobs() {
  local dir=$1 name=$2 count=$3 inputs=() line script
  shift 3
  while [ "$1" != -- ]; do
    [ ! -f "$1" ] || inputs+=("$1")
    shift
  done
  shift
  [[ $dir != *[[:space:]]* ]] || fail "'$dir' has a space in it, which Kaldi's $cmd cannot take"
  mkdir -p "$dir/log"
  exec {lock}>"$dir/log/.lock"
  flock -n "$lock" || fail "another run is writing to $dir"
  jobs=$dir/.jobs/$({ echo "$count" "$@"; cksum /dev/null "${inputs[@]}"; } | cksum | tr ' ' -)
  mkdir -p "$jobs"

  # $cmd joins its arguments into a shell line, where a word such as <unk> would be a redirection. So the
  # command goes into a file, quoted, which also shows how to run one job again.
  line=$(printf '%q ' "$@" --threads "$num_threads")
  line=${line//@JOB@/\$\{1\}}
  script=$dir/log/$name.sh
  # shellcheck disable=SC2016
  printf 'set -e\nout=%q/$1\n[ ! -f "$out.done" ] || exit 0\n%s\ntouch "$out.done"\n' \
    "$jobs" "${line//@OUT@/\"\$out\"}" >"$script"
  $cmd --num-threads "$num_threads" JOB=1:"$count" "$dir/log/$name.JOB.log" bash "$script" JOB ||
    fail "$name failed. $(grep -hs '^Error: ' "$dir/log/$name".*.log | head -n 1)"
}

# gather_jobs DIR COUNT FILE...
# Makes each job's FILE, such as lat.1.gz, the directory's own, numbered by the job. num_jobs comes last.
gather_jobs() {
  local dir=$1 count=$2 file job
  shift 2
  rm -f "$dir/num_jobs"
  for file in "$@"; do
    rm -f "$dir/${file%%.*}".[0-9]*
    [ -f "$jobs/1/$file" ] || continue
    for job in $(seq "$count"); do ln "$jobs/$job/$file" "$dir/${file/.1/.$job}"; done
  done
  echo "$count" >"$dir/num_jobs"
  rm -r "$dir/.jobs"
}

# split_data DATA COUNT: sets `part`, the data directory of job @JOB@, and `data_files`.
# shellcheck disable=SC2034
split_data() {
  utils/split_data.sh "$1" "$2"
  part=$1/split$2/@JOB@
  data_files=("$1"/{feats.scp,cmvn.scp,utt2spk,text})
}

# forget_scores DIR: they are those of the lattices just replaced.
forget_scores() {
  rm -f "$1"/wer_[0-9]* "$1/scoring_kaldi/best_wer"
}

# score DATA LANG_OR_GRAPH_DIR DECODE_DIR
score() {
  local options
  read -ra options <<<"$scoring_opts"
  if $skip_scoring; then
    return
  elif [ -x local/score.sh ]; then
    local/score.sh --cmd "$cmd" "${options[@]}" "$@"
  else
    loglin score "${options[@]}" "$@"
  fi
}
