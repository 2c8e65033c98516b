"""Acoustic training beside a tuned PyTorch loop: on libri, then on synthetic frames of other shapes.

The loop makes one sweep from zero, without frequency warps. loglin runs with its defaults but for the length,
so the time to the loop's cross-entropy counts the Gaussian start and the warps as well as the kernels.
"""

import argparse
import json
import sys
from importlib.util import find_spec
from pathlib import Path

from benchmarks.harness import LOGLIN, benchmark, row, run
from loglin import kernels
from loglin.parallel import available_threads

PYTHON = f"PYTHONPATH={Path(__file__).parents[1]}${{PYTHONPATH:+:$PYTHONPATH}} {sys.executable} -m"
AVX2 = (
    "LOGLIN_KERNELS=avx2 OPENBLAS_CORETYPE=Haswell "
    "ATEN_CPU_CAPABILITY=avx2 ONEDNN_MAX_CPU_ISA=AVX2 MKL_ENABLE_INSTRUCTIONS=AVX2"
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--threads", type=int, default=1, help="for both sides")
    parser.add_argument(
        "--short-run", type=float, default=0.3, help="sweeps that are to match the peer's one"
    )
    parser.add_argument("--only", choices=["libri", "synthetic"])


def on_libri(arguments: argparse.Namespace) -> None:
    corpus, model = arguments.data / "corpora/libri", arguments.scratch / "model"

    def train(sweeps: float, threads: int) -> tuple[float, float, dict[str, float]]:
        # No --dev-data: training would choose its scale on the set that judges both sides.
        options = f"--sweeps {sweeps} --threads {threads}"
        timing = run(f"{LOGLIN} am train data/train exp/tri2b_ali {model} {options} --json", corpus)
        return timing.seconds, timing.peak_mb, json.loads(timing.stdout)

    def cross_entropy() -> float:
        found = run(f"{LOGLIN} am evaluate {model} data/dev exp/tri2b_ali_dev --json", corpus)
        return float(json.loads(found.stdout)["cross_entropy"])

    peer_run = run(f"{PYTHON} benchmarks.acoustic_torch libri --threads {arguments.threads}", corpus)
    peer = json.loads(peer_run.stdout)
    seconds, peak_mb, result = train(1, arguments.threads)
    note = f"dev cross-entropy {cross_entropy():.3f} against {peer['cross_entropy']:.3f}"
    note += f"; {peak_mb:.0f} MB against {peer_run.peak_mb:.0f}"
    job = "am train, one sweep of libri (our whole process, its steps alone)"
    row(job, result["frames"] / seconds, "PyTorch", peer["rate"], note, "frames/s")
    short, _, _ = train(arguments.short_run, arguments.threads)
    ours = cross_entropy()
    note = f"{ours:.3f} against {peer['cross_entropy']:.3f}" + (
        "" if ours <= peer["cross_entropy"] else ": NOT reached"
    )
    row(
        f"from the files to the dev cross-entropy of its one sweep (ours: {arguments.short_run} sweeps)",
        short,
        "PyTorch",
        peer["seconds"],
        note,
    )
    if available_threads() >= 2 * arguments.threads:
        doubled, _, _ = train(1, 2 * arguments.threads)
        row(f"am train, one sweep, {2 * arguments.threads} threads", doubled, "half as many", seconds)


def on_synthetic_frames(threads: int) -> None:
    def compare(job: str, line: str, environment: str = "", peer: str = "PyTorch") -> None:
        ours, theirs = (
            json.loads(run(f"{environment} {PYTHON} benchmarks.{side} {line} --threads {threads}").stdout)[
                "rate"
            ]
            for side in ("acoustic_steps", "acoustic_torch")
        )
        row(job, ours, peer, theirs, "synthetic frames", "frames/s")

    compare("one exact batch gradient", "gradient --frames 32768", peer="PyTorch float32")
    for dim in (39, 60):
        compare(f"SGD, 4,500 states, {dim} dimensions", f"sweep --states 4500 --dim {dim} --frames 32768")
    if "avx2" in kernels.available():
        compare("SGD, held to AVX2", "sweep --frames 32768", AVX2, "PyTorch float32")


def main() -> None:
    if find_spec("torch") is None:
        raise SystemExit("skipped: the peer needs torch")
    with benchmark(__doc__, add_arguments) as arguments:
        if arguments.only != "synthetic":
            on_libri(arguments)
        if arguments.only != "libri":
            on_synthetic_frames(arguments.threads)


if __name__ == "__main__":
    main()
