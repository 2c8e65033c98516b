"""`loglin transcribe`."""

import json
from dataclasses import replace
from pathlib import Path

import click

from loglin.cli.common import PATH, options_from, unknown_option, writes
from loglin.errors import InputError
from loglin.io.text import encode, split
from loglin.kaldi.formats import Format
from loglin.kaldi.stream import open_output
from loglin.lattice.ctm import ctm_lines
from loglin.runtime.progress import progress
from loglin.transcribe import Recognizer, RecognizerOptions, Transcript


def _keys(paths: tuple[Path, ...]) -> list[str]:
    """Each file's name as one word, with no directory or suffix."""
    keys: dict[str, Path] = {}
    for path in paths:
        key = "_".join(split(path.stem)) or "_"
        if key in keys:
            raise InputError(
                path, f"would be named {key} in the output, like {keys[key]}; --json gives paths"
            )
        keys[key] = path
    return list(keys)


def _json_line(path: Path, transcript: Transcript) -> str:
    words = [
        {"word": word, "start": round(start, 2), "end": round(end, 2), "confidence": round(confidence, 3)}
        for word, start, end, confidence in transcript.words or ()
    ]
    return json.dumps(
        {"file": str(path), "seconds": transcript.seconds, "text": transcript.text, "words": words}
    )


@click.command()
@click.argument("model_dir", type=PATH)
@click.argument("graph_dir", type=PATH)
@click.argument("audio", type=PATH, nargs=-1, required=True)
@click.option("--output", type=PATH, help="Write here, not to standard output.")
@click.option(
    "--ctm", "form", flag_value="ctm", help="Write CTM: a line a word, with its time and confidence."
)
@click.option(
    "--json", "form", flag_value="json", help="Write a line of JSON a file, with times and confidences."
)
@click.option(
    "--same-speaker", is_flag=True, help="Normalise all the files together; better if they are short."
)
@click.option("--lm", type=PATH, multiple=True, help="Rescore with this model. Repeat it to mix.")
@click.option("--old-lm", type=PATH, help="With --lm: the graph's own model, such as lang/G.fst.")
@unknown_option
@options_from(RecognizerOptions, without=["determinize", "times"])
@writes(output=[Format.TRANSCRIPTS, Format.CTM, Format.JSON])
def transcribe(
    model_dir: Path,
    graph_dir: Path,
    audio: tuple[Path, ...],
    output: Path | None,
    form: str | None,
    same_speaker: bool,
    lm: tuple[Path, ...],
    old_lm: Path | None,
    unknown: str,
    options: RecognizerOptions,
) -> None:
    """Turn WAV or FLAC files into lines of `name word word ...`, or into CTM or JSON.

    The features are made as the model's training data's were. A damaged file among many is named and skipped.

    \b
    Example:
      loglin transcribe exp/loglin exp/tri2b/graph samples/test00-00.flac
      loglin transcribe exp/loglin exp/tri2b/graph samples/*.flac --ctm \\
          --old-lm data/lang_test/G.fst --lm 4gram.bin
    """
    keys = list(map(str, audio)) if form == "json" else _keys(audio)
    options = replace(options, times=form is not None)
    recognizer = Recognizer(model_dir, graph_dir, options, lm=lm, old_lm=old_lm, unknown=unknown)
    transcripts = recognizer.transcribe_readable(audio, same_speaker)
    shown = (
        progress(transcripts, total=len(audio), desc="transcribing", unit="files") if output else transcripts
    )
    with open_output(output or "-") as file:
        for path, key, transcript in zip(audio, keys, shown, strict=True):
            if transcript is None:
                continue
            if form == "ctm":
                text = ctm_lines(key, transcript.words or (), channel=1 + (options.channel or 0))
            else:
                text = (
                    _json_line(path, transcript) if form else f"{key} {transcript.text}".rstrip(" ")
                ) + "\n"
            file.write(encode(text))
            if not output:
                file.flush()
