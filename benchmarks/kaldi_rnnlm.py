"""Beside Kaldi-RNNLM

The peer is the TDNN-LSTM of Kaldi's WSJ recipe, made narrower, and trained by Kaldi's scripts in KALDI_ROOT.
It takes hours. Both sides train on libri's text, and rescore the GMM's dev lattices with the 4-gram's help.
The peer starts from lattices that already hold the 4-gram, and gets the better of two weights.
"""

import json
import os
from pathlib import Path

from benchmarks.harness import LOGLIN, Missing, Rows, Timing, compare, need, run
from benchmarks.inputs import GRAMMAR, UNKNOWN, WORDS, Bench, lines_of, stored_lattices, write
from benchmarks.rescoring import RESCORE, const_arpa, wer

NETWORK = """\
input dim={width} name=input
relu-renorm-layer name=tdnn1 dim={width} input=Append(0, IfDefined(-1))
fast-lstmp-layer name=lstm1 cell-dim={width} {projections}
relu-renorm-layer name=tdnn2 dim={width} input=Append(0, IfDefined(-2))
fast-lstmp-layer name=lstm2 cell-dim={width} {projections}
relu-renorm-layer name=tdnn3 dim={width} input=Append(0, IfDefined(-1))
output-layer name=output include-log-softmax=false dim={width}
"""
ENVIRONMENT = "export PATH=$PWD/utils:$PATH LC_ALL=C"
PEER_WEIGHTS = (0.5, 0.8)
SIZES = ((64, 1), (128, 1), (256, 1), (256, 2), (384, 3), (512, 4))  # ours, as cells and epochs


def link_scripts() -> None:
    need("rnnlm-train", "lattice-lmrescore-kaldi-rnnlm-pruned")
    if not (root := os.environ.get("KALDI_ROOT")):
        raise Missing("KALDI_ROOT is not set")
    for folder in "egs/wsj/s5/steps", "egs/wsj/s5/utils", "scripts/rnnlm":
        Path(Path(folder).name).symlink_to(Path(root, folder))
    write("path.sh", [ENVIRONMENT])


def train_peer(width: int, epochs: int, words_per_split: int) -> Timing:
    """Only the training is timed, and not the choice of features or the sampling model."""
    Path("config").mkdir()
    words = lines_of(WORDS)
    write("config/words.txt", [*words, f"<brk> {len(words)}\n"])
    write("config/oov.txt", ["<OOV>\n"])
    write("config/data_weights.txt", ["train 1 1.0\n"])
    projections = f"recurrent-projection-dim={width // 4} non-recurrent-projection-dim={width // 4}"
    write("config/xconfig", [NETWORK.format(width=width, projections=projections)])
    run(
        f"{ENVIRONMENT}; set -e; rnnlm/ensure_counts_present.sh texts; "
        "rnnlm/get_unigram_probs.py --vocab-file=config/words.txt --unk-word='<OOV>' "
        "--data-weights-file=config/data_weights.txt texts > unigrams; "
        "rnnlm/choose_features.py --unigram-probs=unigrams --use-constant-feature=true "
        "--top-word-features=50000 --min-frequency 1e-3 --special-words='<s>,</s>,<brk>,<OOV>' "
        "config/words.txt > config/features.txt; "
        f"rnnlm/prepare_rnnlm_dir.sh --unigram-factor 200 --words-per-split {words_per_split} "
        "texts config peer"
    )
    return run(f"{ENVIRONMENT}; rnnlm/train_rnnlm.sh --use-gpu no --num-epochs {epochs} peer")


def rescore_with_peer(carpa: Path, weight: float) -> tuple[float, Timing]:
    """With the settings of `rnnlm/lmrescore_pruned.sh`."""
    timing = run(
        f"lattice-lmrescore-kaldi-rnnlm-pruned --lm-scale={weight} $(cat peer/special_symbol_opts.txt) "
        "--lattice-compose-beam=8 --acoustic-scale=0.1 --max-ngram-order=4 --use-const-arpa=true "
        f"{carpa} embedding peer/final.raw ark:with-ngram ark:theirs"
    )
    return wer("theirs"), timing


def tuned_weights(models: str) -> str:
    """As the recipe chooses them."""
    line = f"{LOGLIN} lattice weights lm/dev.txt --words {WORDS} --old-lm {GRAMMAR} {UNKNOWN} {models} --json"
    return ",".join(f"{weight:.3f}" for weight in json.loads(run(line).stdout)["weights"])


def time_to_error_rate(bench: Bench) -> Rows:
    """Ours is the first of SIZES that is no worse than the peer."""
    link_scripts()
    ngram, carpa = bench.trained("lm/ngram.bin"), const_arpa(bench)
    count = stored_lattices("dev", 40 if bench.quick else 1)
    Path("texts").mkdir()
    write("texts/train.txt", lines_of(bench.text(1000 if bench.quick else 1)))
    write("texts/dev.txt", lines_of("lm/dev.txt")[: 10 if bench.quick else 200])  # the peer validates often
    width, epochs, split = (16, 2, 10_000) if bench.quick else (256, 5, 2_000_000)
    their_training = train_peer(width, epochs, split)
    run("rnnlm-get-word-embedding peer/word_feats.txt peer/feat_embedding.final.mat embedding")
    run(f"{LOGLIN} {RESCORE} --lm {ngram} && mv ours with-ngram")
    rescored = [rescore_with_peer(carpa, weight) for weight in PEER_WEIGHTS]
    target, their_rescoring = min(rescored, key=lambda each: each[0])

    for hidden, our_epochs in SIZES[:1] if bench.quick else SIZES:
        options = f"--hidden {hidden} --epochs {our_epochs}"
        training = run(
            f"{LOGLIN} lm train texts/train.txt --valid texts/dev.txt --vocab lm/vocab.txt {UNKNOWN} "
            f"--output model {options} --threads 1"
        )
        models = f"--lm model --lm {ngram}"
        rescoring = run(f"{LOGLIN} {RESCORE} {models} --weights {tuned_weights(models)}")
        if (reached := wer("ours")) <= target:
            break
    quality = f"WER {reached:.2f}; {target:.2f}" + ", NOT REACHED" * (reached > target)
    peer = f"`train_rnnlm.sh`, {width} wide, {epochs} epochs"
    yield compare(f"`lm train {options}`", training, peer, their_training, quality)
    job, peer = f"`lattice rescore`, {count} lattices", "`lattice-lmrescore-kaldi-rnnlm-pruned`"
    yield compare(job, rescoring, peer, their_rescoring, quality)


JOBS = [time_to_error_rate]
