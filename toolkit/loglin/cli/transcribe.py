"""`loglin transcribe`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from loglin.cli.common import PATH, options_from, unknown_option, writes
from loglin.transcribe.recognizer import OUTPUT_FORMATS, Recognizer, RecognizerOptions
from loglin.transcribe.transcript import Form


@click.command()
@click.argument("model_dir", type=PATH)
@click.argument("graph_dir", type=PATH)
@click.argument("audio", type=PATH, nargs=-1, required=True)
@click.option("--output", type=PATH, help="Write here, not to standard output.")
@click.option(
    "--ctm", "form", flag_value="ctm", help="Write CTM: one line per word, with its time and confidence."
)
@click.option(
    "--json", "form", flag_value="json", help="Write one line of JSON per file, with times and confidences."
)
@click.option("--srt", "form", flag_value="srt", help="Write one recording's subtitles, as SRT.")
@click.option("--vtt", "form", flag_value="vtt", help="Write one recording's subtitles, as WebVTT.")
@click.option(
    "--same-speaker", is_flag=True, help="Normalise all the files together. This helps if they are short."
)
@click.option("--lm", type=PATH, multiple=True, help="Rescore with this model. Repeat it to mix.")
@click.option(
    "--old-lm",
    type=PATH,
    help="The graph's own language model, for --lm to replace. [default: GRAPH_DIR/G.fst]",
)
@unknown_option
@options_from(RecognizerOptions, without=["determinize", "times"])
@writes(output=OUTPUT_FORMATS)
def transcribe(
    audio: tuple[Path, ...], output: Path | None, form: Form | None, same_speaker: bool, **arguments: Any
) -> None:
    """Turn recordings of any length into lines of `name word word ...`, CTM, JSON or subtitles.

    AUDIO is WAV, FLAC, Ogg or MP3 files, or - for standard input. Speech is found and printed segment by
    segment. A damaged file among many is named and skipped.

    \b
    Example:
      loglin transcribe exp/loglin exp/tri2b/graph samples/test00-00.flac
      loglin transcribe exp/loglin exp/tri2b/graph samples/*.flac --ctm \\
          --old-lm data/lang_test/G.fst --lm 4gram.bin
    """
    arguments["options"] = replace(arguments["options"], times=form is not None)
    Recognizer(**arguments).write_transcripts(audio, output or "-", form or "text", same_speaker)
