"""`loglin transcribe`."""

from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

import click

from loglin.cli.common import PATH, options_from, unknown_option, writes
from loglin.cli.process import interrupt_ends_input
from loglin.transcribe.options import RecognizerOptions
from loglin.transcribe.recognizer import OUTPUT_FORMATS, Recognizer
from loglin.transcribe.transcript import Form, form_of


@click.command()
@click.argument("model_dir", type=PATH)
@click.argument("graph_dir", type=PATH)
@click.argument("audio", type=PATH, nargs=-1, required=True)
@click.option(
    "--output", type=PATH, help="Write here. The suffix .ctm, .json, .srt or .vtt chooses that format."
)
@click.option("--ctm", is_flag=True, help="Write CTM: one line per word, with its time and confidence.")
@click.option("--json", is_flag=True, help="Write one line of JSON per file, with times and confidences.")
@click.option("--srt", is_flag=True, help="Write one recording's subtitles, as SRT.")
@click.option("--vtt", is_flag=True, help="Write one recording's subtitles, as WebVTT.")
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
def transcribe(audio: tuple[Path, ...], output: Path | None, same_speaker: bool, **arguments: Any) -> None:
    """Turn recordings of any length into lines of `name word word ...`, CTM, JSON or subtitles.

    AUDIO is WAV, FLAC, Ogg or MP3 files, or - for standard input. Speech is found and printed segment by
    segment. A damaged file among many is named and skipped.

    \b
    Example:
      loglin transcribe exp/loglin exp/tri2b/graph samples/test00-00.flac
      loglin transcribe exp/loglin exp/tri2b/graph samples/*.flac --ctm \\
          --old-lm data/lang_test/G.fst --lm 4gram.bin
    """
    if len(forms := [form for form in get_args(Form) if arguments.pop(form, False)]) > 1:
        raise click.UsageError(f"--{forms[0]} and --{forms[1]} are two formats; choose one")
    form = forms[0] if forms else form_of(output or "-")
    arguments["options"] = replace(arguments["options"], times=form != "text")
    recognizer = Recognizer(**arguments)
    with interrupt_ends_input() if Path("-") in audio else nullcontext():
        recognizer.write_transcripts(audio, output or "-", form, same_speaker)
