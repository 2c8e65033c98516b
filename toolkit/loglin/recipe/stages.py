"""The stages. Each yields its steps one at a time, so a step may depend on the results before it."""

import shlex
import shutil
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

from loglin.errors import InputError
from loglin.io.files import atomic_text
from loglin.kaldi.data import DataDir, job_files, maybe_gzipped
from loglin.kaldi.outputs import DECODING, new_directory
from loglin.kaldi.record import read_record
from loglin.recipe.egs import FIRST_PASS, MIXTURE, OUR_FIRST_PASS, Layout, Row
from loglin.recipe.fingerprint import AUDIO_TABLES, Arguments, Step, digests
from loglin.recipe.runner import Runner

HELD_OUT_EVERY = 10  # of the transcripts, where they are the only text


def _transform_arguments(layout: Layout, data_set: str) -> Arguments:
    transforms = layout.transforms(data_set)
    return ["--transform-dir", transforms] if transforms else []


def _encoding(layout: Layout, data_set: str) -> Iterator[Step]:
    if encoder := layout.options.encoder:
        source, output = Path("data", data_set), layout.data(data_set)
        command: Arguments = ["features", source, output, "--encoder", encoder, "--json"]
        command += shlex.split(layout.options.features_options)
        inputs = [*(source / f"{name}*" for name in AUDIO_TABLES), Path(encoder, "*")]
        yield Step(f"features_{data_set}", command, inputs, [output / "feats.scp"])


def acoustic_model(layout: Layout, runner: Runner) -> Iterator[Step]:
    options, alignments = layout.options, layout.alignments
    yield from _encoding(layout, options.train)
    data, features = layout.data(options.train), layout.feature_files(options.train)
    configurations = [Path("conf/mfcc.conf"), data / "conf/*"]
    for remaining in range(options.realign, -1, -1):
        name = f"am_{options.realign - remaining}" if remaining else "am"
        model = layout.work / name
        train: Arguments = ["am", "train", data, alignments, model, "--restart-if-changed", "--json"]
        train += ["--adapt"] * layout.adapts + shlex.split(options.am_options)
        inputs = [*features, *configurations, alignments / "*"]
        yield Step(name, train, inputs, [model / "final.*"], trains=True)
        if remaining:
            alignments = layout.work / f"{name}_ali"
            align: Arguments = ["am", "align", model, options.lang, data, alignments]
            align += _transform_arguments(layout, options.train)
            inputs = [*features, data / "text*", model / "final.*", options.lang / "*"]
            yield Step(alignments.name, align, inputs, [alignments / "*"])


def decoding(layout: Layout, runner: Runner) -> Iterator[Step]:
    for name in layout.sets:
        yield from _encoding(layout, name)
        output = layout.lattices(OUR_FIRST_PASS, name)
        command: Arguments = ["decode", layout.model, layout.graph, layout.data(name), output]
        command += [*_transform_arguments(layout, name), "--restart-if-changed"]
        command += shlex.split(layout.options.decode_options)
        inputs = [layout.model / "final.*", layout.graph / "HCLG.fst*", *layout.feature_files(name)]
        yield Step(OUR_FIRST_PASS.step(name), command, inputs, [output / "lat.*.gz"])


def _write_transcripts_as_text(layout: Layout) -> None:
    data = DataDir(Path("data", layout.options.train))
    lines = [" ".join(words) + "\n" for words in data.transcripts().values() if words]
    if len(lines) < HELD_OUT_EVERY:
        raise InputError(data.file("text"), "has too few transcripts to train a language model on")
    with atomic_text(layout.lm_text("train")) as train, atomic_text(layout.lm_text("dev")) as dev:
        for number, line in enumerate(lines, 1):
            (train if number % HELD_OUT_EVERY else dev).write(line)


def _text_and_vocabulary(layout: Layout) -> tuple[Arguments, list[Path]]:
    """The arguments that both language models share, and the files that they name."""
    if not layout.options.lm_dir:
        _write_transcripts_as_text(layout)
    text, vocabulary = layout.lm_text("train"), layout.lm_text("vocab")
    if not vocabulary.exists():
        vocabulary = maybe_gzipped(layout.graph / "words.txt")
    return [text, "--vocab", vocabulary, "--unknown", layout.unknown, "--json"], [text, vocabulary]


def ngram_model(layout: Layout, runner: Runner) -> Iterator[Step]:
    arguments, inputs = _text_and_vocabulary(layout)
    arguments += ["--output", layout.ngram, *shlex.split(layout.options.ngram_options)]
    yield Step("ngram", ["ngram", "train", *arguments], inputs, [layout.ngram])


def rnnme_model(layout: Layout, runner: Runner) -> Iterator[Step]:
    arguments, inputs = _text_and_vocabulary(layout)
    valid = layout.lm_text("dev")
    arguments += ["--valid", valid, "--output", layout.rnnme, "--restart-if-changed"]
    arguments += shlex.split(layout.options.lm_options)
    yield Step("rnnme", ["lm", "train", *arguments], [*inputs, valid], [layout.rnnme], trains=True)


def rescoring(layout: Layout, runner: Runner) -> Iterator[Step]:
    words, old_lm = maybe_gzipped(layout.graph / "words.txt"), maybe_gzipped(layout.options.old_lm)
    common: Arguments = ["--words", words, "--old-lm", old_lm]
    valid = layout.lm_text("dev")
    more = ["--unknown", layout.unknown, *shlex.split(layout.options.rescore_options)]
    both: Arguments = ["--lm", layout.ngram, "--lm", layout.rnnme]
    tune: Arguments = ["lattice", "weights", valid, *common, *both, *more, "--json"]
    yield Step("mixture", tune, [valid, words, old_lm, layout.ngram, layout.rnnme])
    share = round(runner.result("mixture")["weights"][0], 3)

    for row in layout.rows:
        if row.language == FIRST_PASS:
            continue
        mixed = row.language == MIXTURE
        models: Arguments = [*both, "--weights", f"{share:g},{1 - share:g}"] if mixed else both[:2]
        for name in layout.sets:
            source = layout.lattices(Row(row.acoustic, FIRST_PASS), name)
            output = layout.lattices(row, name)
            command: Arguments = ["lattice", "rescore", source, output, *common, *models, *more]
            inputs = [source / "lat.*.gz", source / "num_jobs", words, old_lm, layout.ngram]
            inputs += [layout.rnnme] if mixed else []
            yield Step(row.step(name), command, inputs, [output / "lat.*.gz"])


def _copy_lattices(source: Path, target: Path) -> None:
    files = job_files(source, "lat", ".gz")
    copies = digests([target / "lat.*.gz"])
    if Counter(digests(files).values()) == Counter(copies.values()):
        return  # and their scores stay
    with new_directory(target, DECODING, read_record(source), [source]) as scratch:
        (scratch / "num_jobs").write_text(f"{len(files)}\n")
        for file in files:
            shutil.copyfile(file, scratch / file.name)


def scoring(layout: Layout, runner: Runner) -> Iterator[Step]:
    dev = layout.options.dev
    common = ["--unknown", layout.unknown, *shlex.split(layout.options.score_options)]
    for row in layout.rows:
        for name in layout.sets:
            data, directory = Path("data", name), layout.scored(row, name)
            if (source := layout.lattices(row, name)) != directory:
                _copy_lattices(source, directory)
            command: Arguments = ["score", data, layout.graph, directory, *common, "--json"]
            inputs = [directory / "lat.*.gz", data / "text*", data / "utt2spk*", layout.graph / "words.txt*"]
            if not dev:
                command += ["--hold-out-speakers"]
            elif name != dev:
                command += ["--tuned-on", layout.scored(row, dev)]
                inputs += [layout.scored(row, dev) / "scoring_kaldi/best_wer"]
            yield Step(f"score_{row.step(name)}", command, inputs, [directory / "scoring_kaldi/best_wer"])


STAGES: dict[int, tuple[str, Callable[[Layout, Runner], Iterator[Step]]]] = {
    1: ("train the acoustic model", acoustic_model),
    2: ("decode", decoding),
    3: ("estimate the n-gram", ngram_model),
    4: ("train the RNNME", rnnme_model),
    5: ("rescore", rescoring),
    6: ("score", scoring),
}
