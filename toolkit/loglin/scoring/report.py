"""One HTML page on one system or on two side by side. It has no scripts and loads nothing."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from html import escape
from importlib.resources import files
from itertools import zip_longest
from typing import NamedTuple

from loglin.scoring.bootstrap import Comparison, Interval
from loglin.scoring.tables import EDIT_NAMES
from loglin.scoring.wer import Counts, Pair, Scores, sum_by_speaker

COMMONEST = 10
SIGNIFICANCE = 0.05
NOTHING = Pair("", None, None)


class SystemScores(NamedTuple):
    name: str
    scores: Scores
    interval: Interval


def _tag(index: int) -> str:
    return f'<b class="tag system{index}">{"AB"[index]}</b>'


def _table(heading: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """The cells are HTML."""
    head = "".join(f"<th>{cell}</th>" for cell in heading)
    body = "".join("<tr>" + "".join(f"<td>{cell}</td>" for cell in row) + "</tr>\n" for row in rows)
    return f'<div class="scroll"><table><tr>{head}</tr>\n{body}</table></div>'


def _card(index: int, system: SystemScores) -> str:
    total, (low, high) = system.scores.total, system.interval
    missing = f'<p class="D">{total.missing} utterances have no hypothesis and count as deletions.</p>'
    return (
        f"<div class=card><h3>{_tag(index)} {escape(system.name)}</h3>"
        f"<p><strong>{total.wer:.2f} %</strong> 95 % interval {low:.2f} to {high:.2f}</p>"
        f"<p>{total.errors:,} errors: <span class=S>{total.substitutions:,} substituted</span> "
        f"<span class=D>{total.deletions:,} deleted</span> "
        f"<span class=I>{total.insertions:,} inserted</span></p>"
        f"{missing if total.missing else ''}</div>"
    )


def _verdict(comparison: Comparison) -> str:
    difference, (low, high), _, p_value = comparison
    finding = f"{'B' if difference < 0 else 'A'} is better."
    if p_value >= SIGNIFICANCE:
        finding = "The difference may be chance."
    return (
        f"<p class=verdict><b>{finding}</b> B &minus; A is {difference:+.2f} points, 95 % interval "
        f"{low:+.2f} to {high:+.2f} (paired bootstrap, p = {p_value:.2g}).</p>"
    )


def _speakers(systems: Sequence[SystemScores], speakers: Mapping[str, str]) -> str:
    totals = [sum_by_speaker(system.scores.utterances, speakers) for system in systems]
    worst = max(1, *(counts.wer for total in totals for counts in total.values()))
    rows = []
    for speaker, first in totals[0].items():
        rates = [total[speaker].wer for total in totals]
        bars = "".join(
            f'<div class="bar system{index}" style="width:{100 * rate / worst:.1f}%"></div>'
            for index, rate in enumerate(rates)
        )
        figures = [f"{rate:.2f}" for rate in rates] + [f"{rate - rates[0]:+.2f}" for rate in rates[1:]]
        rows.append([escape(speaker), f"{first.words:,}", *figures, f"<div class=bars>{bars}</div>"])
    heading = [f"{_tag(index)} WER" for index in range(len(systems))] + ["B &minus; A"] * (len(systems) - 1)
    return "<h2>Speakers</h2>" + _table(["speaker", "words", *heading, ""], rows)


def _commonest(alignments: Sequence[Mapping[str, list[Pair]]]) -> Iterator[str]:
    counted = [Counter(pair for pairs in system.values() for pair in pairs) for system in alignments]
    combined = sum(counted, Counter[Pair]()).most_common()
    for edit in "SDI":
        pairs = [pair for pair, _ in combined if pair.edit == edit][:COMMONEST]
        rows = (
            [escape(" → ".join(filter(None, pair[1:]))), *(counts[pair] for counts in counted)]
            for pair in pairs
        )
        yield _table([f"<span class={edit}>{EDIT_NAMES[edit]}</span>", *map(_tag, range(len(counted)))], rows)


def _columns(alignments: Sequence[list[Pair]]) -> Iterator[Sequence[Pair]]:
    """The systems' pairs side by side: a column for each reference word, and insertions between them."""
    groups = []
    for pairs in alignments:
        runs: list[list[Pair]] = [[]]
        for pair in pairs:
            if pair.edit == "I":
                runs[-1].append(pair)
            else:
                runs += [[pair], []]
        groups.append(runs)
    for combined in zip(*groups, strict=True):
        yield from zip_longest(*combined, fillvalue=NOTHING)


def _column(pairs: Sequence[Pair]) -> str:
    cells = (
        f"<i class={pair.edit or 'C'}>{'&mdash;' if pair.edit == 'D' else escape(pair.hypothesis or '')}</i>"
        for pair in pairs
    )
    return f"<span><i>{escape(pairs[0].reference or '')}</i>{''.join(cells)}</span>"


def _kind(counts: Sequence[Counts]) -> str:
    first, second = counts[0].errors, counts[-1].errors
    return "first" if first < second else "second" if second < first else "tied" if first else "correct"


def _utterances(
    systems: Sequence[SystemScores], alignments: Sequence[Mapping[str, list[Pair]]]
) -> Iterator[str]:
    counts = {
        key: [system.scores.utterances[key] for system in systems] for key in systems[0].scores.references
    }
    sizes = Counter(map(_kind, counts.values())) + Counter(every=len(counts))
    filters = {"every": "all", "tied": "with errors", "correct": "correct"}
    if len(systems) == 2:
        filters = {"every": "all", "first": "A better", "second": "B better"}
        filters |= {"tied": "as many errors", "correct": "both correct"}
    for kind, label in filters.items():
        button = f"<input type=radio name=show id={kind}{' checked' if kind == 'every' else ''}>"
        yield f"<label>{button} {label} ({sizes[kind]:,})</label>"
    legend = (
        "<span><i>ref</i>" + "".join(f"<i>{_tag(index)}</i>" for index in range(len(systems))) + "</span>"
    )
    for key, row in counts.items():
        errors = ", ".join(f"{name} {entry.errors}" for name, entry in zip("AB", row, strict=False))
        columns = "".join(map(_column, _columns([system[key] for system in alignments])))
        yield (
            f"<article class={_kind(row)}><h4>{escape(key)} <small>{row[0].words} words; errors: {errors}"
            f"</small></h4><div class=words>{legend}{columns}</div></article>"
        )


def html_report(
    systems: Sequence[SystemScores],
    comparison: Comparison | None = None,
    speakers: Mapping[str, str] | None = None,
) -> str:
    """The page for one or two systems scored against the same references."""
    total = systems[0].scores.total
    alignments = [system.scores.alignments(as_counted=True) for system in systems]
    parts = [
        "<!doctype html><html lang=en><meta charset=utf-8>",
        '<meta name=viewport content="width=device-width, initial-scale=1">',
        "<meta http-equiv=Content-Security-Policy content=\"default-src 'none'; style-src 'unsafe-inline'\">",
        f"<title>WER: {escape(' and '.join(system.name for system in systems))}</title>",
        f"<style>{(files(__package__) / 'report.css').read_text()}</style>",
        f"<h1>Word error rate <small>{total.sentences:,} utterances, {total.words:,} words</small></h1>",
        f"<div class=row>{''.join(_card(index, system) for index, system in enumerate(systems))}</div>",
        _verdict(comparison) if comparison else "",
        _speakers(systems, speakers) if speakers else "",
        f"<h2>Commonest errors</h2><div class=row>{''.join(_commonest(alignments))}</div>",
        "<h2>Utterances</h2><section>",
        *_utterances(systems, alignments),
        "</section></html>\n",
    ]
    return "\n".join(parts)
