"""Long recordings

They are utterances in a row, with a second of hiss after each, and synthetic music, knocks and noise between
speakers. `LIBRISPEECH` names a folder with the FLAC files of libri's dev set.
"""

import json
import os
from collections.abc import Callable, Iterator
from functools import cache
from itertools import cycle, groupby
from pathlib import Path

import numpy as np
import soundfile

from benchmarks.harness import LOGLIN, Missing, Row, Rows, Timing, figure, run
from benchmarks.inputs import GMM, Bench, lines_of, subset, write
from loglin.kaldi.matrix import matrix_writer, read_matrices
from loglin.scoring.wer import count_errors

COLUMNS = ("job", "CPU time", "peak MB", "WER %", "WER % in utterances", "words outside speech")
RATE, HOUR = 16000, 3600
HISS = 3e-4  # of full scale
BEAT = np.arange(RATE // 2) / RATE
INTERLUDE = 120  # seconds between speakers


@cache
def _chord(semitone: int) -> np.ndarray:
    pitch = 220 * 2 ** (semitone / 12)
    notes = [(pitch * ratio * n, 0.05 / n) for ratio in (1, 1.25, 1.5) for n in (1, 2, 3, 4)]
    return sum(size * np.sin(2 * np.pi * hertz * BEAT) for hertz, size in notes) * np.exp(-4 * BEAT)


def _interlude(seconds: float, random: np.random.Generator) -> Iterator[np.ndarray]:
    count = round(seconds / 2)
    yield from map(_chord, random.integers(12, size=count))
    for size, decay in [(0.2, 30)] * count + [(0.02, 0)] * count + [(HISS, 0)] * count:
        yield random.normal(0, size, len(BEAT)) * np.exp(-decay * BEAT)


def record(utterances: list[Path], hours: float) -> list[tuple[float, float, int]]:
    """Writes `long.wav`, with the utterances as often as they fit. Returns each one's span and number."""
    random, spans, length = np.random.default_rng(0), [], round(hours * HOUR * RATE)
    speakers = groupby(enumerate(utterances), lambda each: each[1].name.partition("-")[0])
    with soundfile.SoundFile("long.wav", "w", RATE, 1, "PCM_16") as file:
        for own in cycle([list(own) for _, own in speakers]):
            speech = [(number, soundfile.read(path, dtype="int16")[0]) for number, path in own]
            needed = sum(len(samples) + RATE for _, samples in speech)
            if file.frames + needed > length:
                break
            for number, samples in speech:
                spans.append((file.frames / RATE, (file.frames + len(samples)) / RATE, number))
                file.write(samples)
                file.write(random.normal(0, HISS, RATE))
            for sound in _interlude(min(INTERLUDE, (length - file.frames) / RATE), random):
                file.write(sound)
        file.write(random.normal(0, HISS, max(length - file.frames, 0)))
    return spans


def error_rate(references: list[str], hypotheses: list[str]) -> str:
    counts = [
        count_errors(reference.split(), hypothesis.replace("<OOV>", "").split()).errors
        for reference, hypothesis in zip(references, hypotheses, strict=True)
    ]
    return f"{100 * sum(counts) / sum(len(each.split()) for each in references):.2f}"


def costs(timing: Timing) -> tuple[str, str]:
    return figure(timing.cpu_seconds, "s"), f"{timing.peak_mb:,.0f}"


def transcripts(part: str) -> list[list[str]]:
    return [line.split(maxsplit=1) for line in lines_of(f"data/{part}/text")]


def decoded(bench: Bench, model: Path, graph: Path, part: str) -> dict[str, str]:
    """The words of each utterance, as `decode` finds them. It knows the speakers."""
    name = f"decoded-{model.name}-{part}"
    lattices = bench.cached(name, f"{LOGLIN} decode {model} {graph} data/{part} {name}")
    best = run(f"{LOGLIN} lattice best-path {lattices} --words {graph}/words.txt").stdout
    return {key: " ".join(words) for key, *words in map(str.split, best.splitlines())}


def transcribed(
    bench: Bench, job: str, model: Path, graph: Path, part: str, files: Callable[[str], Path], hours: float
) -> Row:
    """A word counts for the utterance that is nearest in time."""
    keys, said = zip(*transcripts(part), strict=True)
    starts, ends, numbers = map(np.array, zip(*record(list(map(files, keys)), hours), strict=True))
    timing = run(f"{LOGLIN} transcribe {model} {graph} long.wav --threads 2 --json")
    write(bench.cache / f"{hours}-hours.json", [timing.stdout])
    heard, outside = [""] * len(starts), 0
    for word in json.loads(timing.stdout)["words"]:
        middle = (word["start"] + word["end"]) / 2
        nearest = np.searchsorted((ends[:-1] + starts[1:]) / 2, middle)
        heard[nearest] += f" {word['word']}"
        outside += not starts[nearest] <= middle <= ends[nearest]
    references, singly = [said[number] for number in numbers], decoded(bench, model, graph, part)
    in_utterances = error_rate(references, [singly[keys[number]] for number in numbers])
    job += f", {100 * np.sum(ends - starts) / hours / HOUR:.0f} % speech"
    return job, *costs(timing), error_rate(references, heard), in_utterances, str(outside)


def one_hour(bench: Bench) -> Rows:
    if "LIBRISPEECH" not in os.environ:
        raise Missing("LIBRISPEECH is not set")
    files = {path.stem: path for path in Path(os.environ["LIBRISPEECH"]).rglob("*.flac")}
    system = bench.trained("am"), bench.graph(), "dev"
    yield transcribed(bench, "`transcribe`, one hour, libri", *system, lambda key: files[key.lstrip("0")], 1)


def ten_hours(bench: Bench) -> Rows:
    """One hour with `--quick`, which still has each utterance twice."""
    bench.enter("an4")
    hours = 10 // bench.every()
    system = bench.an4_model(), Path(GMM, "graph"), "test"
    yield transcribed(
        bench, f"`transcribe`, {hours} h, AN4", *system, lambda key: Path(f"audio/test/{key}.flac"), hours
    )


def one_utterance(bench: Bench) -> Rows:
    """The features of dev and test, less their speakers' means, joined until they fill an hour."""
    pieces, words = [], []
    for part in "dev", "test":
        subset(part, 1)
        sums = dict(read_matrices("scp:subset/cmvn.scp"))
        for (key, features), (_, said) in zip(
            read_matrices("scp:subset/feats.scp"), transcripts(part), strict=True
        ):
            if sum(map(len, pieces)) < 100 * HOUR:
                *total, count = sums[key.partition("-")[0]][0]
                pieces.append(features - np.float32(total) / np.float32(count))
                words.append(said.strip())
    Path("hour").mkdir()
    statistics = np.zeros((2, pieces[0].shape[1] + 1))
    statistics[0, -1] = 1
    for name, matrix in ("feats", np.concatenate(pieces)), ("cmvn", statistics):
        with matrix_writer(f"ark,scp:hour/{name}.ark,hour/{name}.scp") as add:
            add("hour", matrix)
    write("hour/utt2spk", ["hour hour\n"])
    timing = run(f"{LOGLIN} decode {bench.trained('am')} {bench.graph()} hour decoded --threads 1")
    best = run(f"{LOGLIN} lattice best-path decoded --words {bench.graph()}/words.txt").stdout
    rate = error_rate([" ".join(words)], [best.partition(" ")[2]])
    yield "`decode`, one hour as one utterance, libri", *costs(timing), rate, "", ""


JOBS = [one_hour, ten_hours, one_utterance]
