"""What the scripts of recipes/steps do. The working directory is an egs directory, with Kaldi's utils/.

Each public function is a command of `loglin steps`: its paths are the arguments, and its docstring the help.
"""

import filecmp
import os
import shutil
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from loglin.errors import InputError, LoglinError
from loglin.io.files import PathLike
from loglin.io.locks import locked
from loglin.io.text import read_keyed
from loglin.kaldi.config import read_config
from loglin.kaldi.data import existing_directory, job_files, maybe_gzipped
from loglin.kaldi.lang import read_unknown_word, read_words
from loglin.kaldi.outputs import ALIGNMENTS, DATA, DECODING, MODEL, RESCORING, check_directory
from loglin.kaldi.record import read_record
from loglin.kaldi.tree import read_tree
from loglin.recipe.fingerprint import AUDIO_TABLES, Arguments, Step, feature_files
from loglin.recipe.jobs import JOBS, OUTPUT, check_name, run_jobs, run_program, submit
from loglin.recipe.step_options import (
    AlignStepOptions,
    DecodeStepOptions,
    EncodeStepOptions,
    RescoreStepOptions,
    ScoredStepOptions,
    TrainStepOptions,
)
from loglin.runtime.options import flag

KALDI_DEFAULTS: dict[str, dict[str, object]] = {
    "cmvn_opts": {"norm_means": True, "norm_vars": False},
    "delta_opts": {"delta_order": 2, "delta_window": 2},
    "context_opts": {"context_width": 3, "central_position": 1},
}


def features(data: Path, output_dir: Path, options: EncodeStepOptions) -> None:
    """features.sh: write a copy of DATA with a pretrained encoder's features.

    The same command resumes a run that was stopped. The script takes a switch as `--NAME true`.

    \b
    Usage in a recipe:
      loglin/features.sh --nj 4 --encoder openai/whisper-base data/train data/train_whisper
    """
    from loglin.features.tables import check_location, join_directories  # the other steps need no kernels

    flags = options.given("encoder", "layer")

    def job(part: Path) -> Step:
        inputs = [*(part / name for name in AUDIO_TABLES), Path(options.encoder, "*")]
        return Step("features", ["features", part, OUTPUT, *flags], inputs)

    def plan() -> list[Step]:
        table = "segments" if (data / "segments").exists() else "wav.scp"
        return list(map(job, _split(data, options.nj, table)))

    if options.stage <= 0:
        check_location(output_dir.resolve())
        gather = partial(join_directories, whole=data, destination=output_dir.resolve())
        run_jobs(output_dir, DATA, [data], plan, options, gather)


def train(data: Path, lang: Path, ali_dir: Path, model_dir: Path, options: TrainStepOptions) -> None:
    """train.sh: train a log-linear model, which keeps the tree, features and transforms of ALI_DIR.

    The same command resumes a run that was stopped. The script takes a switch as `--NAME true`.

    \b
    Example:
      loglin/train.sh --num-threads 8 data/train data/lang exp/tri2b_ali exp/loglin
    """
    if options.stage > 0:
        return
    check_name(model_dir)
    check_directory(model_dir, MODEL, [data, lang, ali_dir])
    _check_as_aligned(ali_dir, options)
    _run("utils/lang/check_phones_compatible.sh", lang / "phones.txt", ali_dir / "phones.txt")
    # After the `sbatch --export=PATH` of slurm.pl, srun would hide the rest of path.sh from the ranks.
    # Without a launcher, the script may itself be running under srun.
    launcher = ["env", "SLURM_EXPORT_ENV=ALL", *(options.words("launcher") or ["LOGLIN_MPI=0"])]
    arguments: Arguments = ["am", "train", data, ali_dir, model_dir, *options.words("train_opts")]
    command = Step("train", arguments, [], [model_dir]).command_line(options.num_threads)
    with locked(model_dir / "log/.lock", model_dir):  # or a second run would replace the log
        submit(model_dir, "train", {1: [*launcher, "loglin", *command]}, [1], options)


def align(data: Path, lang: Path, model_dir: Path, ali_dir: Path, options: AlignStepOptions) -> None:
    """align.sh: align transcripts with a log-linear model. The script takes a switch as `--NAME true`.

    \b
    Example:
      loglin/align.sh --nj 4 data/train data/lang exp/loglin exp/loglin_ali
    """
    flags = options.given("transform_dir", "beam", "retry_beam", "boost_silence")
    flags += options.words("scale_opts")

    def job(part: Path) -> Step:
        inputs = [model_dir / "*", lang / "*", lang / "phones/*", part / "text"]
        inputs += feature_files(part, options.transform_dir)
        return Step("align", ["am", "align", model_dir, lang, part, OUTPUT, *flags], inputs)

    if options.stage <= 0:
        read = filter(None, [data, lang, model_dir, options.transform_dir])
        run_jobs(ali_dir, ALIGNMENTS, read, lambda: list(map(job, _split(data, options.nj))), options)


def decode(graph_dir: Path, data: Path, decode_dir: Path, options: DecodeStepOptions) -> None:
    """decode.sh: decode with a log-linear model, and score. The script takes a switch as `--NAME true`.

    \b
    Example:
      loglin/decode.sh --nj 4 exp/tri2b/graph data/dev exp/loglin/decode_dev
    """
    model_dir = options.model.parent if options.model else options.srcdir or decode_dir.parent
    flags = options.given("transform_dir", "beam", "lattice_beam", "max_active", "min_active")
    flags += [] if options.acwt is None else [f"--acoustic-scale={options.acwt}"]
    flags += ["--restart-if-changed", *options.words("decode_extra_opts")]

    def job(part: Path) -> Step:
        inputs = [model_dir / "final.*", graph_dir / "HCLG.fst*", graph_dir / "words.txt*"]
        inputs += feature_files(part, options.transform_dir)
        return Step("decode", ["decode", model_dir, graph_dir, part, OUTPUT, *flags], inputs)

    if options.stage <= 0:
        read = graph_dir, data, model_dir
        run_jobs(decode_dir, DECODING, read, lambda: list(map(job, _split(data, options.nj))), options)
    _score(data, graph_dir, decode_dir, options)


def lmrescore(
    old_lang: Path, new_lang: Path, data: Path, input_dir: Path, output_dir: Path, options: RescoreStepOptions
) -> None:
    """lmrescore.sh: rescore a decode directory, with a job for each archive, and score.

    Of OLD_LANG's G.fst and G.carpa, the one that the lattices hold is taken out. The script takes a switch
    as `--NAME true`.

    \b
    Example:
      loglin/lmrescore.sh --lm 'rnnme.lm 4gram.bin' --weights 0.6,0.4 data/lang_test data/lang_test \\
          data/dev exp/tri3/decode_dev exp/tri3/decode_dev_rnnme
    """
    words = maybe_gzipped(old_lang / "words.txt")
    if not filecmp.cmp(words, new_words := maybe_gzipped(new_lang / "words.txt"), shallow=False):
        raise InputError(new_words, f"must be the same as {words}")
    flags = [f"--words={words}", *options.given("weights")]
    flags += [f"--lm={model}" for model in options.words("lm") or [str(new_lang / "G.carpa")]]
    flags += [f"--unknown={unknown}"] if (unknown := read_unknown_word(old_lang)) else []
    flags += options.words("rescore_opts")

    def plan() -> list[Step]:
        named = any(word.partition("=")[0] == "--old-lm" for word in flags)
        old = [] if named else [f"--old-lm={_old_model(old_lang, input_dir)}"]
        return [
            Step("rescorelm", ["lattice", "rescore", part, OUTPUT, *old, *flags], [part / "*"])
            for part in _split_lattices(input_dir, output_dir / JOBS / "input")
        ]

    if options.stage <= 1:
        run_jobs(output_dir, RESCORING, [old_lang, new_lang, data, input_dir], plan, options)
    _score(data, new_lang, output_dir, options)


def _run(*command: str | Path) -> None:
    if not run_program(command):
        raise LoglinError(f"{' '.join(map(str, command))} failed")


def _score(data: Path, lang: Path, lattices: Path, options: ScoredStepOptions) -> None:
    if not options.skip_scoring:
        own = os.access("local/score.sh", os.X_OK)
        scorer = ["local/score.sh", "--cmd", options.cmd] if own else ["loglin", "score"]
        _run(*scorer, *options.words("scoring_opts"), data, lang, lattices)


def _split(data: Path, count: int, table: str = "feats.scp") -> list[Path]:
    """Kaldi's own split, as its later scripts expect archive N to hold the utterances of part N."""
    _run("utils/split_data.sh", existing_directory(data), str(count))
    parts = [data / f"split{count}/{job}" for job in range(1, count + 1)]
    # It leaves out what utt2spk lacks. It goes by times, and so keeps a split that is cut short or outdated.
    for name in (table, "utt2spk", "cmvn.scp", "text"):
        if name == table or (data / name).exists():
            whole = read_keyed(data / name)
            split = {key: value for part in parts for key, value in read_keyed(part / name).items()}
            if split != whole and (name == table or not split.items() <= whole.items()):
                cause = f"does not have the utterances of {data / name} as they are now"
                raise InputError(parts[0].parent, f"{cause}; remove it, and run utils/fix_data_dir.sh")
    return parts


def _old_model(lang: Path, source: Path) -> PathLike:
    from loglin.lattice.old_model import choose_old_model  # the other steps need no kernels

    present = [path for name in ("G.fst", "G.carpa") if (path := maybe_gzipped(lang / name)).exists()]
    return choose_old_model(source, read_words(lang), present or [lang / "G.fst"])


def _split_lattices(source: Path, directory: Path) -> list[Path]:
    """A decode directory for each archive. All get one acoustic scale, which few lattices may not show."""
    from loglin.lattice.archive import read_lattices
    from loglin.lattice.scale import find_scale

    archives, record = job_files(source, "lat", ".gz"), read_record(source)
    scale = record.acoustic_scale or find_scale(read_lattices(source), source)[0]
    shutil.rmtree(directory, ignore_errors=True)
    parts = [directory / str(job) for job in range(1, len(archives) + 1)]
    for part, archive in zip(parts, archives, strict=True):
        part.mkdir(parents=True)
        (part / "lat.1.gz").symlink_to(os.path.relpath(archive.resolve(), part.resolve()))
        for frame_rate in (*(source / os.pardir).glob("frame_s*"), *source.glob("frame_s*")):
            shutil.copyfile(frame_rate, part / frame_rate.name)
        replace(record, acoustic_scale=scale).write(part, record.kind or DECODING.name, "lat.1.gz")
    return parts


def _check_as_aligned(alignments: Path, options: TrainStepOptions) -> None:
    """The model keeps the alignments' features and tree, so options that ask for others cannot be met."""
    for name, defaults in KALDI_DEFAULTS.items():
        if not (words := options.words(name)):
            continue
        found: Mapping[str, object] = defaults
        if name == "context_opts":
            tree = read_tree(alignments / "tree")
            found = {"context_width": tree.width, "central_position": tree.centre}
        elif (alignments / name).exists():
            found = read_config(alignments / name, defaults)
        asked = {key: value or "true" for key, _, value in (word.partition("=") for word in words)}
        if _as_flags(defaults) | asked != _as_flags(found):
            made = " ".join(f"{key}={value}" for key, value in _as_flags(found).items())
            cause = f"was made with '{made}', which the model keeps, so `{name}` must be the same"
            raise InputError(alignments, cause)


def _as_flags(values: Mapping[str, object]) -> dict[str, str]:
    return {flag(name): str(value).lower() for name, value in values.items()}
