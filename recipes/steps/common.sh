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

# claim DIR: keeps other runs out until this script, and its jobs on this machine, have ended.
claim() {
  local status=0
  [[ $1 != *[[:space:]]* ]] || fail "'$1' has a space in it, which Kaldi's $cmd cannot take"
  mkdir -p "$1/log"
  exec {lock}>"$1/log/.lock"
  flock -n "$lock" 2>/dev/null || status=$?
  [ "$status" -ne 1 ] || fail "another run is writing to $1"
  [ "$status" -eq 0 ] || echo "$0: $1 cannot be locked, so nothing keeps a second run out" >&2
}

# fingerprint FILE...: the contents of those that exist, and the size and time of the archives in scp files.
fingerprint() {
  local file
  for file in "$@"; do
    [ -f "$file" ] || continue
    cksum "$file"
    [[ $file == *.scp ]] || continue
    sed -nE 's/^\S+\s+(\S+):[0-9]+(\[.*\])?\s*$/\1/p' "$file" | sort -u |
      xargs -rd '\n' stat -Lc '%s %y' 2>/dev/null || true
  done
}

# run_jobs DIR NAME COUNT INPUT... -- COMMAND...
# Runs COMMAND through $cmd once for each job, with @JOB@ as the job's number and @OUT@ as its own directory,
# ${outputs[NUMBER]}. A job that finished before, with the same command and inputs, is not submitted.
run_jobs() {
  local dir=$1 name=$2 count=$3 shared=() own=() pending=() common job other line
  local script=$dir/log/$name.sh
  shift 3
  while [ "$1" != -- ]; do
    if [[ $1 == *@JOB@* ]]; then own+=("$1"); else shared+=("$1"); fi
    shift
  done
  shift
  claim "$dir"
  common="$count $* $(fingerprint "${shared[@]}")"
  outputs=(-)
  for job in $(seq "$count"); do
    outputs+=("$dir/.jobs/$job-$({ echo "$common"; fingerprint "${own[@]//@JOB@/$job}"; } | cksum | tr ' ' -)")
    [ -f "${outputs[job]}/done" ] && continue
    pending+=("$job")
    rm -f "$dir/log/$name.$job.log"
    for other in "$dir/.jobs/$job"-*; do [ "$other" = "${outputs[job]}" ] || rm -rf "$other"; done
  done
  mkdir -p "$dir/.jobs"

  # $cmd joins its arguments into a shell line, where a word such as <unk> would be a redirection. So the
  # command goes into a file, quoted, which also shows how to run one job again.
  line=$(printf '%q ' "$@" --threads "$num_threads")
  line=${line//@JOB@/\$\{job\}}
  cat >"$script" <<END
set -e
outputs=($(printf '%q ' "${outputs[@]}"))
job=\$1
if [ "\$1" = again ]; then  # task \$2 of a rerun
  pending=(- ${pending[*]})
  job=\${pending[\$2]}
  exec >$(printf %q "$dir/log/$name").\$job.log 2>&1
fi
out=\${outputs[job]}
${line//@OUT@/\"\$out\"}
mkdir -p "\$out"
touch "\$out/done"
END

  if [ ${#pending[@]} -eq "$count" ]; then
    submit "$dir" "$name" JOB=1:"$count" "$dir/log/$name.JOB.log" bash "$script" JOB
  elif [ ${#pending[@]} -gt 0 ]; then
    echo "$0: of the $count jobs, these are left to do: ${pending[*]}"
    submit "$dir" "$name" JOB=1:${#pending[@]} "$dir/log/${name}_again.JOB.log" bash "$script" again JOB
  fi
}

# submit DIR NAME ARGUMENT...
submit() {
  $cmd --num-threads "$num_threads" "${@:3}" ||
    fail "$2 failed; the same command will do only the jobs that are left." \
      "$(grep -hs '^Error: ' "$1/log/$2".[0-9]*.log | head -n 1)"
}

# gather_jobs DIR KEY [FILE]...
# Makes each job's KEY, such as lat.1.gz, and its FILE if it has one, the directory's own, numbered by the job.
# The caller has removed DIR/KEY, which comes last: without it no script takes the directory for finished.
gather_jobs() {
  local dir=$1 key=$2 count=$((${#outputs[@]} - 1)) file job target
  for file in "${@:3}" "$key"; do
    rm -f "$dir/${file%%.*}".[0-9]*
    for job in $(seq "$count" -1 1); do
      ls "${outputs[job]}" >/dev/null  # NFS then forgets that it had no such file
      [[ $file == "$key" || -f ${outputs[job]}/$file ]] || continue
      target=$dir/${file/.1/.$job}
      [ "$target" != "$dir/$key" ] || target=$dir/.jobs/$key
      rm -f "$target"
      ln "${outputs[job]}/$file" "$target" 2>/dev/null || cp "${outputs[job]}/$file" "$target"
    done
  done
  echo "$count" >"$dir/num_jobs"
  find "$dir" "$dir/.jobs/$key" -maxdepth 1 -type f -exec sync "$dir" {} +
  mv "$dir/.jobs/$key" "$dir/$key"
  sync "$dir"
  forget_jobs "$dir"
}

# forget_jobs DIR: the marks go first, so that none outlives its job's files.
forget_jobs() {
  rm -f "$1"/.jobs/*/"done"
  rm -rf "$1/.jobs"
}

# gather_lattices DIR: the scores there are those of the earlier lattices.
gather_lattices() {
  rm -f "$1"/{lat.1.gz,wer_[0-9]*,scoring_kaldi/{best_wer,held_out.txt}}
  gather_jobs "$1" lat.1.gz
}

# split_data DATA COUNT: sets `part`, the data directory of job @JOB@, and `data_files`.
# shellcheck disable=SC2034
split_data() {
  utils/split_data.sh "$1" "$2"
  # It leaves out what utt2spk lacks, and does not notice a split that a kill has cut short.
  [ "$(cat "$1/split$2"/*/feats.scp | grep -c '\S')" = "$(grep -c '\S' "$1/feats.scp")" ] ||
    fail "$1/split$2 does not have the utterances of $1/feats.scp; remove it, and run utils/fix_data_dir.sh"
  part=$1/split$2/@JOB@
  data_files=("$part"/{feats.scp,cmvn.scp,utt2spk,text})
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
