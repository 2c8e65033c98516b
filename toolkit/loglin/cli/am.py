"""The commands of the acoustic model."""

from pathlib import Path

import click

from loglin.acoustic import training
from loglin.acoustic.model import AcousticModel
from loglin.acoustic.options import PRESETS, ForwardOptions, ThreadOptions, TrainOptions
from loglin.cli.common import PATH, json_option, options_from, report
from loglin.kaldi.data import DataDir
from loglin.kaldi.matrix import matrix_writer
from loglin.parallel import ordered_map
from loglin.progress import progress

transform_option = click.option("--transform-dir", type=PATH, help="The data's fMLLR transforms (trans.*).")


def _use_preset(context: click.Context, _: click.Parameter, name: str | None) -> None:
    if name:
        context.default_map = PRESETS[name]


@click.command()
@click.argument("data", type=PATH)
@click.argument("ali_dir", type=PATH)
@click.argument("model_dir", type=PATH)
@click.option("--dev-data", type=PATH, help="Held-out data. [default: some of DATA's speakers]")
@click.option("--dev-ali", type=PATH, help="Its alignments.")
@click.option("--transform-dir", type=PATH, help="Its fMLLR transforms. [default: those in --dev-ali]")
@click.option("--initial", type=PATH, help="Continue from this model, with its features and tree.")
@click.option(
    "--preset",
    type=click.Choice(list(PRESETS)),
    is_eager=True,
    expose_value=False,
    callback=_use_preset,
    help="Take the defaults from the set-up of Wiesler et al. (2013).",
)
@options_from(TrainOptions)
@json_option
def train(
    data: Path,
    ali_dir: Path,
    model_dir: Path,
    dev_data: Path | None,
    dev_ali: Path | None,
    transform_dir: Path | None,
    initial: Path | None,
    options: TrainOptions,
    as_json: bool,
) -> None:
    """Train a log-linear model of the states that ALI_DIR gives the frames of DATA.

    \b
    Example:
      loglin am train data/train exp/tri2b_ali exp/loglin
    """
    sources = training.Sources(data, ali_dir, dev_data, dev_ali, transform_dir)
    model, history = training.train(sources, model_dir, options, initial)
    states, features = model.classifier.parameters.shape
    report({"states": states, "features": features - 1, **history[-1]}, as_json)


@click.command()
@click.argument("model_dir", type=PATH)
@click.argument("data", type=PATH)
@click.argument("ali_dir", type=PATH)
@transform_option
@options_from(ThreadOptions)
@json_option
def evaluate(
    model_dir: Path, data: Path, ali_dir: Path, transform_dir: Path | None, options: ThreadOptions, as_json: bool
) -> None:
    """Cross-entropy (nats a frame) and frame error (0 to 1) against alignments.

    \b
    Example:
      loglin am evaluate exp/loglin data/dev exp/tri2b_ali_dev
    """
    found = training.evaluate(AcousticModel.load(model_dir), data, ali_dir, options.threads, transform_dir)
    report(found._asdict(), as_json)


@click.command()
@click.argument("model_dir", type=PATH)
@click.argument("data", type=PATH)
@click.argument("wspec")
@transform_option
@options_from(ForwardOptions)
def forward(model_dir: Path, data: Path, wspec: str, transform_dir: Path | None, options: ForwardOptions) -> None:
    """Write unscaled log-likelihoods, one column for each pdf.

    \b
    Example:
      loglin am forward exp/loglin data/dev ark:- |
        latgen-faster-mapped --acoustic-scale=0.1 exp/loglin/final.mdl exp/tri2b/graph/HCLG.fst ark:- ark:lat.1
    """
    model, directory = AcousticModel.load(model_dir), DataDir(data)
    scored = ordered_map(
        lambda utterance: (utterance[0], model.log_likelihoods(utterance[1], options.quick)),
        model.pipeline.read(directory, transform_dir),
        options.threads,
    )
    with matrix_writer(wspec) as write:
        for key, scores in progress(scored, total=len(directory.utterances), desc="scoring", unit="utt"):
            write(key, scores)
