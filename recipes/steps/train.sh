#!/usr/bin/env bash
# Trains a log-linear model. The arguments are those of Kaldi's steps/train_deltas.sh without the two sizes,
# since the model keeps the alignments' tree, and so their graph.
# shellcheck disable=SC2034,SC2154
stage=0 train_opts='' launcher=''

arguments=4
usage="[options] <data-dir> <lang-dir> <alignment-dir> <model-dir>
 e.g.: $0 --num-threads 8 data/train data/lang exp/tri2b_ali exp/loglin
Features and fMLLR transforms are those of <alignment-dir>. The same command resumes a run that was stopped.
Options:
  --train-opts '...'     for loglin am train, such as '--sweeps 2'
  --launcher '...'       trains on MPI ranks, such as 'mpiexec -n 4'; --cmd must ask for their machines
  --stage 0              1 does nothing"
. "$(dirname "$(realpath "$0")")/common.sh"

data=$1 lang=$2 alignments=$3 dir=$4
[ "$stage" -le 0 ] || exit 0

utils/lang/check_phones_compatible.sh "$lang/phones.txt" "$alignments/phones.txt"
read -ra options <<<"$train_opts"
read -ra launch <<<"$launcher"
# After the `sbatch --export=PATH` of slurm.pl, srun would hide the rest of path.sh from the ranks.
launch=(env SLURM_EXPORT_ENV=ALL "${launch[@]}")
[ -n "$launcher" ] || launch+=(LOGLIN_MPI=0)  # this script may itself be running under srun
run_jobs "$dir" train 1 "$data"/{feats.scp,cmvn.scp} "$alignments"/ali.*.gz -- \
  "${launch[@]}" loglin am train "$data" "$alignments" "$dir" "${options[@]}"
forget_jobs "$dir"
