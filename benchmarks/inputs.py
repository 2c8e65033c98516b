"""What the benchmarks run on. They run in a scratch copy of an egs directory, so that paths are short."""

import gzip
import os
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from benchmarks.harness import LOGLIN, Missing, run
from loglin.lattice.archive import read_lattices, write_lattices

UNKNOWN = "--unknown '<OOV>'"
GMM = "exp/tri2b"
WORDS, GRAMMAR = "data/lang/words.txt", "data/lang_test/G.fst"
QUICK_THINNING = 10
NNET3_CHUNK = 300  # frames; with its default of 50, nnet3 takes a third longer


@dataclass(frozen=True)
class Bench:
    data: Path
    work: Path
    cache: Path
    full: bool
    quick: bool

    def enter(self, corpus: str) -> None:
        """Links a corpus's folders into the working directory, in place of another's."""
        for entry in Path().iterdir():
            if entry.is_symlink():
                entry.unlink()
        for entry in (self.data / "corpora" / corpus).iterdir():
            Path(entry.name).symlink_to(entry)

    def every(self, usual: int = 1) -> int:
        """Every how-manyth utterance or sentence to take."""
        return 1 if self.full else usual * QUICK_THINNING if self.quick else usual

    def trained(self, name: str) -> Path:
        """A model of the recipe's run."""
        if not (self.work / name).exists():
            raise Missing(f"{self.work / name} is not there")
        return self.work / name

    def cached(self, name: str, line: str) -> Path:
        """Runs a line that writes `name`, unless an earlier run left it in the cache."""
        if not (self.cache / name).exists():
            run(line)
            self.cache.mkdir(parents=True, exist_ok=True)
            os.rename(shutil.move(name, self.cache / f"{name}.part"), self.cache / name)
        return self.cache / name

    def graph(self) -> Path:
        """libri's graph, unpacked for both sides."""
        return self.cached("graph", f"cp -r --no-preserve=mode {GMM}/graph graph && gunzip graph/HCLG.fst.gz")

    def text(self, every: int = 1) -> Path:
        """libri's LM text, mapped to its vocabulary, which the peers cannot do."""
        rule = f'NR % {every} == 0 {{for (i = 1; i <= NF; i++) if (!($i in known)) $i = "<OOV>"; print}}'
        known = 'BEGIN {while (getline word < "lm/vocab.txt") known[word]}'
        name = f"text-{every}"
        return self.cached(name, f"gunzip -c lm/train.txt.gz | awk '{known} {rule}' > {name}")

    def an4_model(self) -> Path:
        return self.cached("an4-model", f"{LOGLIN} am train data/train {GMM}_ali an4-model")


def lines_of(path: Path | str) -> list[str]:
    return Path(path).read_text().splitlines(keepends=True)


def write(name: str | Path, lines: Iterable[str]) -> None:
    Path(name).write_text("".join(lines))


def subset(part: str, every: int, name: str = "subset") -> int:
    """Writes a data directory of some utterances, and returns their number."""
    Path(name).mkdir(exist_ok=True)
    shutil.copyfile(f"data/{part}/cmvn.scp", f"{name}/cmvn.scp")
    for file in ("feats.scp", "text", "utt2spk"):
        write(f"{name}/{file}", lines := lines_of(f"data/{part}/{file}")[::every])
    return len(lines)


def gmm_features(data: str = "subset", transform: Path | str = f"{GMM}/final.mat") -> str:
    return (
        f"'ark:apply-cmvn --utt2spk=ark:{data}/utt2spk scp:{data}/cmvn.scp scp:{data}/feats.scp ark:- |"
        f" splice-feats ark:- ark:- | transform-feats {transform} ark:- ark:- |'"
    )


def stored_lattices(parts: str, every: int) -> int:
    """Writes the GMM's lattices, such as those of `dev test`, to `lat` and their transcripts to `ref`."""
    archives = [path for part in parts.split() for path in sorted(Path(GMM).glob(f"decode_{part}/lat.*.gz"))]
    Path("all.lat").write_bytes(b"".join(gzip.decompress(path.read_bytes()) for path in archives))
    lattices = dict(islice(read_lattices("ark:all.lat"), 0, None, every))
    transcripts = (line for part in parts.split() for line in lines_of(f"data/{part}/text"))
    write("ref", (line for line in transcripts if line.split()[0] in lattices))
    return write_lattices("ark:lat", lattices.items())


def _map_fields(key: int, value: int, first: int, last: str, otherwise: str = '""') -> str:
    rule = f"for (i = {first}; i <= {last}; i++) $i = $i in to ? to[$i] : {otherwise}; print"
    return f"awk 'NR == FNR {{to[${key}] = ${value}; next}} {{{rule}}}' {WORDS} -"


def to_words(first: int = 2, last: str = "NF") -> str:
    """A filter from word ids to words, in place of Kaldi's slower int2sym.pl."""
    return _map_fields(2, 1, first, last)


def to_ids(otherwise: str = 'to["<OOV>"]') -> str:
    return _map_fields(1, 2, 2, "NF", otherwise)


def unpack_audio() -> list[Path]:
    """AN4's test audio as WAV files."""
    import soundfile

    Path("wav").mkdir(exist_ok=True)
    for path in Path("audio/test").glob("*.flac"):
        soundfile.write(f"wav/{path.stem}.wav", *soundfile.read(path, dtype="int16"))
    return sorted(Path("wav").iterdir())
