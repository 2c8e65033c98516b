"""`loglin lattice tune`."""

from dataclasses import replace
from pathlib import Path

import click

from loglin.cli.common import PATH, ignore_option, json_option, options_from, report
from loglin.cli.rescore import ModelFiles, model_options
from loglin.errors import LoglinError
from loglin.kaldi.data import job_files, maybe_gzipped
from loglin.lattice.directory import read_directory, rescore_directory
from loglin.lattice.rescore import RescoreOptions, Rescorer
from loglin.scoring.sweep import Sweep, SweepOptions, sweep_lattices, unknown_words
from loglin.scoring.tuning import tune_weights
from loglin.scoring.wer import read_transcripts


@click.command()
@click.argument("dev_data", type=PATH)
@click.argument("dev_decode", type=PATH)
@click.argument("test_data", type=PATH, required=False)
@click.argument("test_decode", type=PATH, required=False)
@model_options
@click.option(
    "--output", type=PATH, metavar="DIR", help="Write the rescored lattices to DIR/dev and DIR/test."
)
@ignore_option
@options_from(RescoreOptions)
@options_from(SweepOptions, "sweep_options", without=["threads", "decode_mbr", "beam"])
@json_option
def tune(
    dev_data: Path,
    dev_decode: Path,
    test_data: Path | None,
    test_decode: Path | None,
    files: ModelFiles,
    output: Path | None,
    ignore: tuple[str, ...],
    options: RescoreOptions,
    sweep_options: SweepOptions,
    as_json: bool,
) -> None:
    """Choose the mixture weights, the LM weight and the penalty on dev lattices, and apply them to test.

    A DATA directory holds `text`, and a DECODE directory lat.N.gz. Given --weights are kept. The unknown word
    is left out of the WER, as in `loglin score`.

    \b
    Example:
      loglin lattice tune data/dev exp/tri2b/decode_dev data/test exp/tri2b/decode_test \\
          --words data/lang/words.txt --old-lm data/lang_test/G.fst --lm rnnme.lm --lm 4gram.bin
    """
    sets = {"dev": (dev_data, dev_decode)}
    if test_data and test_decode:
        sets["test"] = test_data, test_decode
    elif test_data:
        raise LoglinError("TEST_DATA needs its TEST_DECODE")
    dropped = {files.unknown, *ignore, *unknown_words(files.words.parent)}
    references = {
        name: read_transcripts(maybe_gzipped(data / "text"), dropped) for name, (data, _) in sets.items()
    }
    for _, decode in sets.values():
        job_files(decode, "lat", ".gz")  # A missing file is better found before the tuning than after.
    sweep_options = replace(sweep_options, threads=options.threads)
    symbols, old, new = files.open()
    weights = options.weights
    if weights is None:
        rescorer, dev = Rescorer(symbols.words, old, new, options), read_directory(dev_decode)
        tuned = tune_weights(
            rescorer, dev, references["dev"], symbols, sweep_options, ignore=dropped, source=dev_decode
        )
        weights = tuned.weights
    rescorer = Rescorer(symbols.words, old, new, replace(options, weights=weights))

    sweeps: dict[str, Sweep] = {}
    for name, (_, decode) in sets.items():
        if output:
            rescore_directory(rescorer, decode, output / name)
            lattices = read_directory(output / name)
        else:
            lattices = rescorer.rescore_all(read_directory(decode), decode)
        sweeps[name] = sweep_lattices(
            lattices, references[name], symbols, sweep_options, ignore=dropped, source=decode
        )
    setting = sweeps["dev"].best()
    result: dict[str, object] = {"weights": list(weights), **setting._asdict()}
    for name, sweep in sweeps.items():
        total = sweep[setting].total
        result |= {f"{name}_wer": total.wer, f"{name}_errors": total.errors, f"{name}_words": total.words}
    report(result, as_json)
