"""WER against the speech that each speaker has. Run it in an egs directory:

    python -m benchmarks.adaptation GRAPH_DIR DATA SECONDS[,SECONDS ...] MODEL_DIR ...

A speaker's frames are cut into stretches of that length. Each stretch gets its own CMVN and, if the model
adapts, its own transform. The utterances are then put together again and decoded.
"""

import sys
from collections.abc import Iterator
from itertools import groupby

import numpy as np

from loglin.acoustic.model import AcousticModel
from loglin.decode.corpus import DecodeOptions, decode_utterances
from loglin.decode.graph import Graph
from loglin.features.pipeline import FeaturePipeline
from loglin.features.transforms import cmvn_statistics, normalise, transform
from loglin.kaldi.data import DataDir
from loglin.kaldi.lang import read_words
from loglin.runtime.arrays import Floats
from loglin.scoring.sweep import SweepOptions, sweep_lattices, unknown_words

SEARCH = DecodeOptions(beam=11, lattice_beam=3, max_active=2000, threads=1)


def as_one_speaker(pipeline: FeaturePipeline, stored: Floats) -> Floats:
    features = pipeline.project(normalise(stored, cmvn_statistics(stored), pipeline.norm_vars))
    matrix = pipeline.speaker_transform([features])
    return features if matrix is None else transform(features, matrix)


def in_stretches(pipeline: FeaturePipeline, data: DataDir, frames: int) -> Iterator[tuple[str, Floats]]:
    for _, own in groupby(data.by_speaker().features(), key=lambda utterance: data.speaker(utterance[0])):
        keys, matrices = zip(*own, strict=True)
        stored = np.concatenate(matrices)
        stretches = np.array_split(stored, max(round(len(stored) / frames), 1))
        adapted = np.concatenate([as_one_speaker(pipeline, each) for each in stretches])
        yield from zip(keys, np.split(adapted, np.cumsum([len(each) for each in matrices[:-1]])), strict=True)


def main(graph_dir: str, data_dir: str, lengths: str, *model_dirs: str) -> None:
    data, words, ignore = DataDir(data_dir), read_words(graph_dir), unknown_words(graph_dir)
    references = {key: [w for w in said if w not in ignore] for key, said in data.transcripts().items()}
    for model_dir in model_dirs:
        model = AcousticModel.load(model_dir)
        graph = Graph.from_directory(graph_dir, model.transitions)
        for seconds in map(float, lengths.split(",")):
            features = in_stretches(model.pipeline, data, round(100 * seconds))
            results = decode_utterances(graph, features, SEARCH, model.scorer(int8=True))
            lattices = ((key, result.lattice) for key, result in results if result)
            sweep = sweep_lattices(lattices, references, words, SweepOptions(threads=1), ignore=ignore)
            print(f"{model_dir}, {seconds:g} s: WER {sweep[sweep.best()].total.wer:.2f}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
