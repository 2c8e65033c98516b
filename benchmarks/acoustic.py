"""Acoustic model

The peer is a tuned PyTorch loop for the same model, which makes one sweep from the log priors. loglin
has its defaults but for the length, so its time includes the Gaussian start and the frequency warps.
Importing PyTorch is not counted.
"""

import json
from importlib.util import find_spec

from benchmarks.harness import LOGLIN, PYTHON, Missing, Rows, Timing, race, row, run
from benchmarks.inputs import GMM, NNET3_CHUNK, Bench, gmm_features, subset
from loglin import kernels
from loglin.kaldi.matrix import read_matrices

SHORT_RUN = 0.3  # sweeps
FRAMES_AN_HOUR = 360_000
AVX2 = (
    "LOGLIN_KERNELS=avx2 OPENBLAS_CORETYPE=Haswell "
    "ATEN_CPU_CAPABILITY=avx2 ONEDNN_MAX_CPU_ISA=AVX2 MKL_ENABLE_INSTRUCTIONS=AVX2"
)


def need_torch() -> None:
    if not find_spec("torch"):
        raise Missing("the peer needs torch")


def train(sweeps: float) -> Timing:
    # No --dev-data: training would choose its scale on the set that judges both sides.
    options = f"--sweeps {sweeps} --threads 1 --json"
    return run(f"rm -rf model && {LOGLIN} am train subset {GMM}_ali model {options}")


def cross_entropy() -> float:
    return json.loads(run(f"{LOGLIN} am evaluate model data/dev {GMM}_ali_dev --json").stdout)[
        "cross_entropy"
    ]


def training(bench: Bench) -> Rows:
    need_torch()
    subset("train", bench.every(4))
    theirs = run(f"{PYTHON} -m benchmarks.acoustic_torch libri")
    peer = json.loads(theirs.stdout)
    name, hours = f"PyTorch, {peer['precision']}", peer["frames"] / FRAMES_AN_HOUR
    jobs = {
        1: f"one sweep of {hours:.1f} hours each",
        SHORT_RUN: f"{SHORT_RUN} sweeps against its one",
    }
    for sweeps, job in jobs.items():
        ours = train(sweeps)
        quality = f"dev cross-entropy {cross_entropy():.3f}; {peer['cross_entropy']:.3f}"
        peaks = f"{ours.peak_mb:,.0f}; {theirs.peak_mb:,.0f}"
        yield row(f"`am train`, {job}", ours.cpu_seconds, name, peer["seconds"], "s", quality, peaks)


def forward(bench: Bench) -> Rows:
    count, model = subset("dev", bench.every(8)), bench.trained("am")
    run(f"{LOGLIN} am export {model} --output nnet3.mdl")

    def difference(*_: Timing) -> str:
        pairs = zip(read_matrices("ark:ours.ark"), read_matrices("ark:theirs.ark"), strict=True)
        return f"scores within {max(abs(first - second).max() for (_, first), (_, second) in pairs):.1g}"

    features = gmm_features(transform=model / "final.mat")
    options = f"--use-gpu=no --use-priors --frames-per-chunk={NNET3_CHUNK}"
    for flag in "", " --quick":
        yield race(
            f"`am forward{flag}`, {count} utterances",
            f"am forward{flag} {model} subset ark:ours.ark --threads 1",
            ["nnet3-compute"],
            f"nnet3-compute {options} nnet3.mdl {features} ark:theirs.ark",
            difference,
        )


def other_shapes(bench: Bench) -> Rows:
    need_torch()
    cases = [("an exact gradient", "gradient", "")]
    cases += [(f"SGD, 4,500 states, {n} dimensions", f"sweep --states 4500 --dim {n}", "") for n in (39, 60)]
    if kernels.chosen() == "avx512":
        cases.append(("SGD, held to AVX2", "sweep", AVX2))
    for job, arguments, environment in cases:
        lines = (f"{environment} {PYTHON} -m benchmarks.acoustic_{side}" for side in ("steps", "torch"))
        frames = 4096 if bench.quick else 32768
        ours, theirs = (json.loads(run(f"{line} {arguments} --frames {frames}").stdout) for line in lines)
        peer = f"PyTorch, {theirs['precision']}"
        yield row(f"{job}, synthetic frames", ours["rate"], peer, theirs["rate"], "frames/s")


JOBS = [training, forward]
FULL_JOBS = [other_shapes]
