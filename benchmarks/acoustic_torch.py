"""The acoustic trainer's peer: the loop that a PyTorch user would write, and tune, for the same model.

Prints JSON. It reads Kaldi's files with loglin's readers, so that only the training differs.
"""

import argparse
import json
import time

import numpy as np
import torch
from torch.nn.functional import cross_entropy

from benchmarks.acoustic_steps import add_step_arguments, synthetic, timed
from loglin.acoustic.utterances import AlignedUtterances
from loglin.features.pipeline import FeaturePipeline
from loglin.kaldi.transitions import read_transition_model
from loglin.linear.frames import Frames

BATCH, RATE, ALPHA = 1024, 0.002, 1e-5


class Model:
    """Gradients are written out, since autograd would keep and copy more than it needs."""

    def __init__(self, frames: Frames, dtype: torch.dtype) -> None:
        self.inputs, self.labels = tensors(frames)
        self.dtype = dtype
        dim = self.inputs.shape[1]
        # Two small products pick the factors of each feature, faster than indexing does.
        rows, columns = np.triu_indices(dim)
        pairs = np.hstack([(np.arange(dim), np.full(dim, dim)), (rows, columns)])
        self.left, self.right = (torch.eye(dim + 1, dtype=dtype)[:, picks] for picks in pairs)
        sample = self.products(self.inputs[:: max(len(frames) // 16384, 1)]).float()
        self.scale = (1 / sample.std(0)).to(dtype)
        self.shift = (-sample.mean(0) / sample.std(0)).to(dtype)
        self.weights = torch.zeros(frames.classes, sample.shape[1])
        self.biases = torch.from_numpy(np.log((frames.counts + 0.5) / len(frames))).float()

    def products(self, inputs: torch.Tensor) -> torch.Tensor:
        extended = torch.nn.functional.pad(inputs, (0, 1), value=1).to(self.dtype)
        return (extended @ self.left).mul_(extended @ self.right)

    def forward(self, inputs: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        features = torch.addcmul(self.shift, self.products(inputs), self.scale)
        return features, torch.addmm(self.biases.to(self.dtype), features, self.weights.to(self.dtype).T)

    def gradients(self, batch: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        features, scores = self.forward(self.inputs[batch])
        errors = scores.softmax(1)
        errors[torch.arange(len(batch)), self.labels[batch]] -= 1
        errors /= len(batch)
        return (errors.T @ features).float(), errors.sum(0).float()

    def sweep(self) -> None:
        groups = [{"params": [self.weights], "weight_decay": ALPHA}, {"params": [self.biases]}]
        adam = torch.optim.Adam(groups, fused=True)
        batches = torch.randperm(len(self.labels)).split(BATCH)
        for step, batch in enumerate(batches):
            for group in adam.param_groups:
                group["lr"] = RATE * (1 - step / len(batches))
            self.weights.grad, self.biases.grad = self.gradients(batch)
            adam.step()

    def batch_gradient(self) -> None:
        total = torch.zeros_like(self.weights, dtype=torch.float64)
        for batch in torch.arange(len(self.labels)).split(4096):
            total += self.gradients(batch)[0]

    def cross_entropy(self, frames: Frames) -> float:
        inputs, labels = tensors(frames)
        pieces = zip(inputs.split(4096), labels.split(4096), strict=True)
        losses = (cross_entropy(self.forward(x)[1].float(), y, reduction="sum") for x, y in pieces)
        return float(sum(losses)) / len(labels)


def tensors(frames: Frames) -> tuple[torch.Tensor, torch.Tensor]:
    return torch.from_numpy(frames.take(frames.evenly_spaced(len(frames)))[0]), torch.from_numpy(
        frames.labels
    ).long()


def on_libri(dtype: torch.dtype, began: float) -> dict[str, float]:
    system = FeaturePipeline.from_directory("exp/tri2b_ali"), read_transition_model("exp/tri2b_ali/final.mdl")
    model = Model(AlignedUtterances.read("subset", "exp/tri2b_ali", *system).frames, dtype)
    model.sweep()
    seconds = time.process_time() - began
    dev = AlignedUtterances.read("data/dev", "exp/tri2b_ali_dev", *system).frames
    return {"frames": len(model.labels), "seconds": seconds, "cross_entropy": model.cross_entropy(dev)}


def main() -> None:
    began = time.process_time()  # importing torch is not held against it
    parser = argparse.ArgumentParser(description=__doc__)
    add_step_arguments(parser, jobs=["sweep", "gradient", "libri"])
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    native_bfloat = (
        torch.backends.cpu.get_cpu_capability() == "AVX512" and torch.cpu._is_avx512_bf16_supported()
    )
    dtype = torch.bfloat16 if native_bfloat and arguments.job != "gradient" else torch.float32
    if arguments.job == "libri":
        result = on_libri(dtype, began)
    else:
        frames = synthetic(arguments)
        model, warm_up = Model(frames, dtype), Model(frames.subset(np.arange(BATCH)), dtype)
        warm_up.sweep()
        work = model.sweep if arguments.job == "sweep" else model.batch_gradient
        result = {"rate": len(frames) / timed(work)}
    print(json.dumps({**result, "precision": str(dtype).removeprefix("torch.")}))


if __name__ == "__main__":
    main()
