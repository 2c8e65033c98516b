"""A tiny Kaldi system, written here: four phones of two states, and 13 features with deltas."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from loglin.kaldi.alignment import alignment_writer
from loglin.kaldi.matrix import matrix_writer
from loglin.kaldi.outputs import overwriting

PHONES, DIM = 4, 13


def transition_model(pdfs):
    triples = "\n".join(f"{state // 2 + 1} {state % 2} {pdf}" for state, pdf in enumerate(pdfs))
    return f"""<TransitionModel>
<Topology> <TopologyEntry> <ForPhones> 1 2 3 4 </ForPhones>
<State> 0 <PdfClass> 0 <Transition> 0 0.5 <Transition> 1 0.5 </State>
<State> 1 <PdfClass> 1 <Transition> 1 0.5 <Transition> 2 0.5 </State>
<State> 2 </State> </TopologyEntry> </Topology>
<Triples> 8
{triples}
</Triples>
<LogProbs> [ 0 {"-0.7 " * 16}]
</LogProbs> </TransitionModel>
"""


@dataclass
class System:
    root: Path
    features: dict
    alignments: dict

    def __post_init__(self):
        self.data, self.ali, self.model = self.root / "data/train", self.root / "ali", self.root / "model"
        self.data.mkdir(parents=True)
        self.ali.mkdir()
        self.set_tree(self.ali, range(8))
        (self.ali / "tree").write_text("a tree\n")

    def set_tree(self, directory, pdfs):
        (directory / "final.mdl").write_text(transition_model(pdfs))

    @overwriting()
    def write(self, archive="raw_mfcc_train.1.ark"):
        with matrix_writer(f"ark,scp:{self.root / archive},{self.data}/feats.scp") as write:
            for key, matrix in self.features.items():
                write(key, matrix)
        with matrix_writer(f"ark,scp:{self.root}/cmvn.ark,{self.data}/cmvn.scp") as write:
            for speaker in sorted({key[:3] for key in self.features}):
                write(speaker, np.array([[0.5] * DIM + [10], [10] * DIM + [0]]))
        (self.data / "utt2spk").write_text("".join(f"{key} {key[:3]}\n" for key in self.features))
        with alignment_writer(self.ali / "ali.1.gz") as write:
            for key, ids in self.alignments.items():
                write(key, ids)
        return self


@pytest.fixture
def system(tmp_path):
    random = np.random.default_rng(0)
    means = random.normal(size=(2 * PHONES, DIM))
    features, alignments = {}, {}
    for number in range(40):
        states = (2 * random.integers(PHONES, size=(10, 1)) + [0, 1]).ravel()
        ids = np.concatenate([[2 * state + 1] * random.integers(2, 6) + [2 * state + 2] for state in states])
        key = f"s{number // 2:02}-{number}"
        alignments[key] = ids.astype(np.int32)
        features[key] = (means[(ids - 1) // 2] + 1.5 * random.normal(size=(len(ids), DIM))).astype(np.float32)
    return System(tmp_path, features, alignments).write()


@pytest.fixture
def train(system, loglin):
    def run(*options, fails=False):
        paths = system.data, system.ali, system.model
        return loglin("am", "train", *paths, "--sweeps", 1, "--threads", 1, *options, fails=fails)

    return run
