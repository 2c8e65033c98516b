"""The files that Kaldi's score_kaldi.sh leaves in a decode directory."""

import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from loglin.errors import InputError
from loglin.files import PathLike, atomic_files, atomic_text
from loglin.scoring import tables
from loglin.scoring.bootstrap import Interval
from loglin.scoring.sweep import Setting, Sweep
from loglin.scoring.wer import Scores, Transcripts
from loglin.text import read_value

SCORING = Path("scoring_kaldi")
BEST = SCORING / "best_wer"
DETAILS = SCORING / "wer_details"


def _wer_name(setting: Setting) -> str:
    return f"wer_{setting.lm_weight}_{setting.penalty}"


def hypotheses_name(setting: Setting) -> Path:
    return SCORING / f"penalty_{setting.penalty}" / f"{setting.lm_weight}.txt"


def _transcript_lines(transcripts: Transcripts) -> Iterator[str]:
    return (" ".join([key, *words]) for key, words in transcripts.items())


def best_line(decode_dir: PathLike, sweep: Sweep, chosen: Setting) -> str:
    return f"{tables.wer_line(sweep[chosen].total)} {Path(decode_dir, _wer_name(chosen))}"


def write_scores(
    decode_dir: PathLike, sweep: Sweep, chosen: Setting, speakers: Mapping[str, str], interval: Interval
) -> None:
    """Writes every setting's hypotheses and WER, and `best_wer` and the details for the chosen one."""
    scores = sweep[chosen]
    alignments = scores.alignments()
    files: dict[Path, Iterable[str]] = {
        BEST: [best_line(decode_dir, sweep, chosen)],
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
        files[hypotheses_name(setting)] = _transcript_lines(swept.hypotheses)
    with atomic_files(decode_dir, str(BEST), _outdated(Path(decode_dir))) as scratch:
        for name, lines in files.items():
            (scratch / name).parent.mkdir(parents=True, exist_ok=True)
            with atomic_text(scratch / name) as file:
                file.write("\n".join(lines) + "\n")


def _outdated(decode_dir: Path) -> list[Path]:
    """A wider sweep over earlier lattices could still win Kaldi's `grep WER wer_* | best_wer.sh`."""
    decoded = max((path.stat().st_mtime for path in decode_dir.glob("lat.*.gz")), default=0)
    return [
        path
        for path in decode_dir.glob("wer_[0-9]*_[-0-9]*")
        if path.stat().st_mtime < decoded <= time.time()
    ]


def write_held_out(decode_dir: PathLike, scores: Scores) -> Path:
    """Writes the hypotheses of `Sweep.held_out`, and returns the file's name."""
    path = Path(decode_dir, SCORING, "held_out.txt")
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
        return Setting(int(weight), float(penalty))
    except ValueError as error:
        raise InputError(details, "lmwt must hold one integer, and wip one number") from error
