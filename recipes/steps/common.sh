# shellcheck shell=bash
# Shared by the scripts beside it, which list their `options` and then source this. It reads those options as
# Kaldi's scripts do, from the command line and from --config, and hands them to `loglin steps`.
# shellcheck disable=SC1091  # path.sh and utils/ are the egs directory's
step=$(basename "$(realpath "$0")" .sh)
options+=(cmd num_threads stage overwrite)
for option in "${options[@]}"; do declare "$option="; done
# shellcheck disable=SC2034  # parse_options.sh refuses an empty one
cmd=run.pl

[ ! -f path.sh ] || . ./path.sh
case ${1:---help} in -h | --help)
  loglin steps "$step" --help
  exit $(($# == 0))
esac
echo "$0 $*"
. ./utils/parse_options.sh || exit 1

given=()
for option in "${options[@]}"; do
  [ -z "${!option}" ] || given+=("--${option//_/-}=${!option}")
done
exec loglin steps "$step" "${given[@]}" -- "$@"
