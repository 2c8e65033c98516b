"""Where things are in a Kaldi egs directory, which is the working directory, and in the recipe's own."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from pathlib import Path
from statistics import median
from typing import NamedTuple

from loglin.errors import InputError
from loglin.kaldi.data import job_files, maybe_gzipped
from loglin.kaldi.lang import read_unknown_word
from loglin.kaldi.matrix import read_matrices
from loglin.kaldi.outputs import ALIGNMENTS, DATA, DECODING, RESCORING, Kind
from loglin.recipe.fingerprint import feature_files
from loglin.recipe.options import RecipeOptions

FIRST_PASS, NGRAM, MIXTURE = "first", "ngram", "rnnme"
FRAMES_TO_ADAPT = 1500


class Row(NamedTuple):
    """A row of the table: an acoustic model with a language model."""

    acoustic: str  # "gmm" or "loglin"
    language: str

    def step(self, data_set: str) -> str:
        return f"{self.acoustic}_{self.language}_{data_set}"


GMM_FIRST_PASS, OUR_FIRST_PASS = Row("gmm", FIRST_PASS), Row("loglin", FIRST_PASS)


def _typical_frames(data_set: str) -> float:
    """Of the median speaker, by the counts of the CMVN statistics; 0 without those."""
    script = maybe_gzipped(Path("data", data_set, "cmvn.scp"))
    counts = [float(each[0, -1]) for _, each in read_matrices(script) if each.size] if script.exists() else []
    return median(counts or [0])


@dataclass(frozen=True)
class Layout:
    options: RecipeOptions
    work: Path

    @property
    def sets(self) -> list[str]:
        """The sets to decode, dev first."""
        return list(dict.fromkeys(name for name in (self.options.dev, self.options.test) if name))

    @property
    def gmm(self) -> Path:
        return Path("exp", self.options.system)

    @property
    def graph(self) -> Path:
        return self.gmm / "graph"

    @property
    def alignments(self) -> Path:
        return Path(f"{self.gmm}_ali")

    @property
    def model(self) -> Path:
        return self.work / "am"

    @property
    def ngram(self) -> Path:
        return self.work / "lm/ngram.bin"

    @property
    def rnnme(self) -> Path:
        return self.work / "lm/rnnme.lm"

    def lm_text(self, name: str) -> Path:
        if not self.options.lm_dir and name != "vocab":
            return self.work / f"lm/transcripts_{name}.txt"
        return maybe_gzipped(Path(self.options.lm_dir or self.work / "lm", f"{name}.txt"))

    @cached_property
    def unknown(self) -> str:
        if (word := read_unknown_word(self.options.lang)) is None:
            raise InputError(self.options.lang / "oov.txt", "no such file")
        return word

    @cached_property
    def rows(self) -> list[Row]:
        """The GMM's rows are left out where it has not decoded these sets."""
        directories = [self.lattices(GMM_FIRST_PASS, name) for name in self.sets]
        decoded = all(any(directory.glob("lat.*.gz")) for directory in directories)
        models = ["gmm", "loglin"] if decoded else ["loglin"]
        return [Row(model, language) for model in models for language in (FIRST_PASS, NGRAM, MIXTURE)]

    def lattices(self, row: Row, data_set: str) -> Path:
        if row == GMM_FIRST_PASS:
            return self.gmm / f"decode_{data_set}"
        return self.scored(row, data_set)

    @cached_property
    def adapts(self) -> bool:
        if self.options.adapt is not None:
            return self.options.adapt
        if self.options.encoder:
            return False
        return all(_typical_frames(name) >= FRAMES_TO_ADAPT for name in [self.options.train, *self.sets])

    def transforms(self, data_set: str) -> Path | None:
        """Where a set's fMLLR transforms are, if the model takes the GMM's."""
        if self.options.encoder or self.adapts or not (self.alignments / "trans.1").exists():
            return None
        return self.alignments if data_set == self.options.train else self.gmm / f"decode_{data_set}"

    def data(self, data_set: str) -> Path:
        """The data directory with the features that our model takes."""
        return (self.work if self.options.encoder else Path()) / "data" / data_set

    def feature_files(self, data_set: str) -> list[Path]:
        return feature_files(self.data(data_set), self.transforms(data_set))

    def scored(self, row: Row, data_set: str) -> Path:
        """Scoring writes beside the lattices, so the GMM's are copied out of the egs directory."""
        return self.work / "decode" / row.step(data_set)

    def outputs(self) -> Iterator[tuple[int, str, Path, Kind | None]]:
        """All that the recipe writes but logs and the table: the stage, the step, the path and its kind."""
        for name in [self.options.train, *self.sets] if self.options.encoder else ():
            yield 1 if name == self.options.train else 2, f"features_{name}", self.data(name), DATA
        for number in range(self.options.realign):
            yield 1, f"am_{number}", self.work / f"am_{number}", None
            yield 1, f"am_{number}_ali", self.work / f"am_{number}_ali", ALIGNMENTS
        yield from [(1, "am", self.model, None), (3, "ngram", self.ngram, None)]
        yield 4, "rnnme", self.rnnme, None
        for row, name in product(self.rows, self.sets):
            step, directory = row.step(name), self.scored(row, name)
            if row.language != FIRST_PASS:
                yield 5, step, directory, RESCORING
            elif row.acoustic == "gmm":
                yield 6, f"score_{step}", directory, DECODING
            else:
                yield 2, step, directory, DECODING

    def check(self) -> None:
        """Names a missing input now, not after the stages before its own have run."""
        if self.work == Path.cwd():
            raise InputError(self.work, "is the egs directory; give `work` a directory of its own")
        needed = [self.alignments / "final.mdl", self.graph / "HCLG.fst", self.graph / "words.txt"]
        needed += [self.options.old_lm, self.options.lang / "oov.txt"]
        if self.options.realign:
            needed += [self.options.lang / "L.fst", self.options.lang / "words.txt", self.alignments / "tree"]
        source = "wav.scp" if self.options.encoder else "feats.scp"
        for name in [self.options.train, *self.sets]:
            needed += [Path("data", name, file) for file in (source, "utt2spk", "text")]
            needed += [transforms / "trans.1"] if (transforms := self.transforms(name)) else []
        if self.options.lm_dir:
            needed += [self.lm_text("train"), self.lm_text("dev")]
        for path in needed:
            if not maybe_gzipped(path).exists():
                cause = "is missing; `loglin recipe --help` tells how to name another"
                raise InputError(path.absolute(), cause)
        if GMM_FIRST_PASS in self.rows:
            for name in self.sets:
                job_files(self.lattices(GMM_FIRST_PASS, name), "lat", ".gz")
