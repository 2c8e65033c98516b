"""Scoring a decode directory, and the files that Kaldi's score_kaldi.sh leaves there."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from loglin.errors import InputError, LoglinError
from loglin.io.files import PathLike, atomic_files, atomic_text
from loglin.io.text import read_value
from loglin.kaldi.data import maybe_gzipped
from loglin.lattice.scale import check_same_scale
from loglin.scoring import tables
from loglin.scoring.bootstrap import Interval, wer_interval
from loglin.scoring.sweep import DEFAULTS, Setting, Sweep, SweepOptions, sweep_directory
from loglin.scoring.weights import plain
from loglin.scoring.wer import Scores, Transcripts, read_speakers

SCORING = Path("scoring_kaldi")
BEST = SCORING / "best_wer"
DETAILS = SCORING / "wer_details"
HELD_OUT = SCORING / "held_out.txt"
_SWEPT = re.compile(r"wer_[0-9.]+(_[-0-9.e]+)?|scoring_kaldi/(penalty_[-0-9.e]+/[0-9.]+|held_out)\.txt")


class Scored(NamedTuple):
    """With held-out speakers, `scores` are at `speaker_settings`, while best_wer is at `setting`."""

    scores: Scores
    interval: Interval
    setting: Setting
    speaker_settings: dict[str, Setting] | None
    hypotheses: Path
    line: str  # as in best_wer

    def __repr__(self) -> str:
        return f"<{tables.wer_line(self.scores.total)} at {self.setting}>"


def score_directory(
    data: PathLike,
    graph_dir: PathLike,
    decode_dir: PathLike,
    options: SweepOptions = DEFAULTS,
    *,
    ignore: Collection[str] | None = None,
    tuned_on: PathLike | None = None,
    hold_out_speakers: bool = False,
) -> Scored:
    """Sweep the LM weight and the penalty over a decode directory, as `loglin score` does.

    It writes the files of Kaldi's ``score_kaldi.sh`` there. An utterance with no lattice counts as deletions.

    Parameters
    ----------
    data : str or Path
        The data directory, with the references in ``text``.
    graph_dir : str or Path
        A graph or lang directory, with the lattices' ``words.txt``.
    decode_dir : str or Path
        The lattices.
    options : SweepOptions, optional
        The settings to try.
    ignore : collection of str, optional
        Words to leave out of the WER; by default the unknown word.
    tuned_on : str or Path, optional
        A scored dev directory, whose setting is reported in place of the best one here.
    hold_out_speakers : bool
        Where there is no dev set: report each speaker at the setting that is best for the others.

    Returns
    -------
    Scored
        Its `scores.total.wer` is the WER in percent, `interval` its 95 % interval, and `setting` the weights.

    Examples
    --------
    >>> import loglin
    >>> loglin.score_directory("data/dev", "exp/tri2b/graph", "exp/tri2b/decode_dev")
    <%WER ... at LM weight ..., penalty ...>
    """
    if tuned_on and hold_out_speakers:
        raise LoglinError("give `tuned_on` or `hold_out_speakers`, not both")
    tuned = read_setting(tuned_on) if tuned_on else None
    if tuned_on:
        check_same_scale(tuned_on, decode_dir)
    sweep = sweep_directory(data, graph_dir, decode_dir, options, ignore=ignore)
    chosen = tuned or sweep.best()
    scores = sweep[chosen]
    speakers = read_speakers(maybe_gzipped(Path(data, "utt2spk")), scores.references)
    held_out = sweep.held_out(speakers) if hold_out_speakers else None  # it may fail, so before any writing
    interval = wer_interval(scores.utterances)
    _write_scores(decode_dir, sweep, chosen, speakers, interval)
    if held_out is None:
        path = Path(decode_dir, _hypotheses_name(chosen))
        return Scored(scores, interval, chosen, None, path, _best_line(decode_dir, sweep, chosen))
    scores, settings = held_out
    interval, path = wer_interval(scores.utterances), _write_held_out(decode_dir, scores)
    return Scored(scores, interval, chosen, settings, path, f"{tables.wer_line(scores.total)} {path}")


def _wer_name(setting: Setting) -> str:
    return f"wer_{setting.lm_weight}_{setting.penalty}"


def _hypotheses_name(setting: Setting) -> Path:
    return SCORING / f"penalty_{setting.penalty}" / f"{setting.lm_weight}.txt"


def _transcript_lines(transcripts: Transcripts) -> Iterator[str]:
    return (" ".join([key, *words]) for key, words in transcripts.items())


def _best_line(decode_dir: PathLike, sweep: Sweep, chosen: Setting) -> str:
    return f"{tables.wer_line(sweep[chosen].total)} {Path(decode_dir, _wer_name(chosen))}"


def _write_scores(
    decode_dir: PathLike, sweep: Sweep, chosen: Setting, speakers: Mapping[str, str], interval: Interval
) -> None:
    """Writes every setting's hypotheses and WER, and `best_wer` and the details for the chosen one."""
    scores = sweep[chosen]
    alignments = scores.alignments()
    files: dict[Path, Iterable[str]] = {
        BEST: [_best_line(decode_dir, sweep, chosen)],
        SCORING / "test_filt.txt": _transcript_lines(scores.references),
        DETAILS / "lmwt": [str(chosen.lm_weight)],
        DETAILS / "wip": [str(chosen.penalty)],
        DETAILS / "per_utt": tables.per_utterance(alignments),
        DETAILS / "per_spk": tables.per_speaker(alignments, speakers),
        DETAILS / "ops": tables.operations(alignments),
        DETAILS / "wer_bootci": [
            f"Set1: %WER {scores.total.wer:.2f} 95% Conf Interval [ {interval.low:.2f}, {interval.high:.2f} ]"
        ],
    }
    for setting, swept in sweep.items():
        files[Path(_wer_name(setting))] = tables.summary(swept.total)
        files[_hypotheses_name(setting)] = _transcript_lines(swept.hypotheses)
    with atomic_files(decode_dir, str(BEST), _outdated(Path(decode_dir))) as scratch:
        for name, lines in files.items():
            (scratch / name).parent.mkdir(parents=True, exist_ok=True)
            with atomic_text(scratch / name) as file:
                file.write("\n".join(lines) + "\n")


def _outdated(decode_dir: Path) -> list[Path]:
    """An earlier sweep's figures could win Kaldi's `grep WER wer_* | best_wer.sh`, whatever they scored."""
    paths = [*decode_dir.glob("wer_*"), *(decode_dir / SCORING).glob("**/*.txt")]
    return [path for path in paths if _SWEPT.fullmatch(str(path.relative_to(decode_dir))) and path.is_file()]


def _write_held_out(decode_dir: PathLike, scores: Scores) -> Path:
    """Writes the hypotheses of `Sweep.held_out`, and returns the file's name."""
    path = Path(decode_dir, HELD_OUT)
    with atomic_text(path) as file:
        file.writelines(f"{line}\n" for line in _transcript_lines(scores.hypotheses))
    return path


def read_setting(decode_dir: PathLike) -> Setting:
    """The setting that an earlier sweep chose, ours or Kaldi's."""
    details = Path(decode_dir, DETAILS)
    if not (Path(decode_dir, BEST).exists() and (details / "lmwt").exists()):
        raise InputError(decode_dir, "has not been scored yet: run `loglin score` on it first")
    weight, penalty = (read_value(details / name) for name in ("lmwt", "wip"))
    try:
        SweepOptions(float(weight), float(weight), (float(penalty),))  # for its limits
    except (LoglinError, ValueError) as error:
        raise InputError(details, "lmwt must hold one positive number, and wip one number") from error
    return Setting(plain(float(weight)), float(penalty))


def reported_hypotheses(decode_dir: PathLike) -> Path:
    """The file of hypotheses whose WER the last sweep reported, ours or Kaldi's."""
    read_setting(decode_dir)
    if (held_out := Path(decode_dir, HELD_OUT)).exists():
        return held_out
    # As they are spelled: Kaldi writes a penalty as it was given, such as 0 or 0.0.
    weight, penalty = (read_value(Path(decode_dir, DETAILS, name)) for name in ("lmwt", "wip"))
    return Path(decode_dir, SCORING, f"penalty_{penalty}", f"{weight}.txt")
