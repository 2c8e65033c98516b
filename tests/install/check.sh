#!/usr/bin/env bash
# Installs the wheels as a user would, in a clean environment with no compiler, and runs the demo. Then it tries
# each extra alone, twice: by the command that its error prints, and by its name.
# Usage: [PYTHON=python3] [FROM=git+URL] check.sh WHEEL_DIR [EXTRA...]
# With FROM, loglin is built from that URL, so the compiler stays on PATH.
set -euo pipefail
wheels=$(cd "$1" && pwd)
shift
recorded=$(cd "$(dirname "$0")/../recorded/files" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
unset PYTHONPATH
export PIP_QUIET=1 PIP_NO_COMPILE=0 # pip reads 0 as "do not compile"

"${PYTHON:-python3}" -m venv venv
if [ -z "${FROM:-}" ]; then
  mkdir tools
  for tool in bash basename cat cp dirname env gunzip gzip ln realpath rm sed sh uname; do
    ln -s "$(command -v $tool)" tools/
  done
  PATH=$work/venv/bin:$work/tools
  pip install "$wheels"/*.whl
else
  PATH=$work/venv/bin:$PATH
  shopt -s nullglob
  pip install "loglin @ $FROM" "$wheels"/kenlm-*.whl
fi
cp -RP venv bare

loglin info
loglin demo --threads 2
cd loglin-demo
ln -s "$(loglin steps)" loglin
for step in align decode features lmrescore train; do loglin/$step.sh --help >/dev/null; done
loglin lm perplexity "$recorded/text.txt" --lm "$recorded/lm.trie" # through KenLM

use() {
  rm -rf out out.*
  case $1 in
  audio) loglin -q transcribe exp/loglin exp/tri2b/graph samples/test00-00.flac ;;
  encoder) loglin -q features data/samples out --encoder openai/whisper-tiny ;;
  graph) loglin -q graph data/lang exp/tri2b out --lm lm/first_pass.arpa.gz ;;
  plot) loglin -q lm select lm/dev.txt --valid lm/dev.txt --output out.txt --plot out.png ;;
  mpi | mpich)
    local launcher=(env PMI_SIZE=2) # what mpiexec would set
    if command -v mpiexec >/dev/null; then launcher=(mpiexec -n 2); fi
    "${launcher[@]}" loglin -q am train data/train exp/tri2b_ali out --order 1 --sweeps 0.1
    ;;
  *) return 1 ;;
  esac
}

remove_extras() {
  rm -rf "$work/venv"
  cp -RP "$work/bare" "$work/venv"
  hash -r
}

for extra in "$@"; do
  echo "== $extra, as its error says"
  remove_extras
  said=
  until use "$extra" 2>error.txt; do
    advice=$(sed -n 's/.*Run: //p' error.txt | sed -n 1p)
    cat error.txt
    if [ -z "$advice" ] || [ "$advice" = "$said" ]; then exit 1; fi
    bash -c "$advice"
    said=$advice
  done
  [ -n "$said" ] # or else the job did not need the extra

  echo "== $extra, by its name"
  remove_extras
  if [ -z "${FROM:-}" ]; then
    pip install "$(echo "$wheels"/loglin-*.whl)[$extra]"
  else
    pip install "loglin[$extra] @ $FROM"
  fi
  use "$extra"
done
echo "All passed."
