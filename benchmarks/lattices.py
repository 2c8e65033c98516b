"""Lattice tools

On the GMM's 697 dev and test lattices, which hold 84 minutes, and on five copies of them.
"""

import json
import re
from pathlib import Path

import numpy as np

from benchmarks.harness import Rows, Timing, race, same
from benchmarks.inputs import GMM, WORDS, Bench, lines_of, stored_lattices, to_ids, to_words, write
from loglin.lattice.archive import read_lattices, write_lattices
from loglin.scoring.wer import read_transcripts, score

SCALE = "--acoustic-scale=0.0625"
MODEL, BOUNDARIES = f"{GMM}/final.mdl", f"{GMM}/graph/phones/word_boundary.int"
SPELLED = f"--words {GMM}/graph/words.txt {SCALE}"
COPIES = 5


def same_lines(ours: Timing, theirs: Timing) -> str:
    """Paths of equal cost may come in either order."""
    first, second = ([line.split() for line in each.stdout.splitlines()] for each in (ours, theirs))
    if len(first) != len(second):
        return f"{len(first):,}; {len(second):,} lines"
    equal = sum(one == other for one, other in zip(first, second, strict=True))
    return "the same words" if equal == len(first) else f"{equal:,} of {len(first):,} lines the same"


def arcs(*_: Timing) -> str:
    counts = [
        sum(lattice.num_arcs for _, lattice in read_lattices(f"ark:{name}")) for name in ("ours", "theirs")
    ]
    return "{:,}; {:,} arcs".format(*counts)


def error_rates(*timings: Timing) -> str:
    rates = []
    for timing in timings:
        write("hyp", [timing.stdout])
        rates.append(score(read_transcripts("ref"), read_transcripts("hyp", ["<OOV>"])).total.wer)
    return "WER {:.2f}; {:.2f}".format(*rates)


def same_errors(ours: Timing, theirs: Timing) -> str:
    their_errors = re.findall(r"Overall %WER \S+ \[ (\d+)", theirs.stderr)[0]
    return f"{json.loads(ours.stdout)['errors']}; {their_errors} errors"


def same_times(ours: Timing, theirs: Timing) -> str:
    first, second = (np.array([line.split() for line in each.stdout.splitlines()]) for each in (ours, theirs))
    if not np.array_equal(first[:, 4], second[:, 4]):
        return "DIFFERENT WORDS"
    gaps = abs(first[:, [2, 3, 5]].astype(float) - second[:, [2, 3, 5]].astype(float)).max(axis=1)
    return f"the same words, {100 * np.mean(gaps < 0.011):.1f} % within 0.01 in times and confidence"


def light_tools(suffix: str = "") -> Rows:
    """Those that do so little to a lattice that start-up matters."""
    yield race(
        "`lattice copy`" + suffix,
        "lattice copy ark:lat ark:ours",
        ["lattice-copy"],
        "lattice-copy ark:lat ark:theirs",
        lambda *_: same("bytes", Path("ours").read_bytes() == Path("theirs").read_bytes()),
    )
    yield race(
        "`lattice best-path`" + suffix,
        f"lattice best-path ark:lat {SPELLED}",
        ["lattice-best-path"],
        f"lattice-best-path {SCALE} ark:lat ark,t:- | {to_words()}",
        same_lines,
    )
    yield race(
        "`lattice prune`" + suffix,
        f"lattice prune ark:lat ark:ours --beam 4 {SCALE}",
        ["lattice-prune"],
        f"lattice-prune --beam=4 {SCALE} ark:lat ark:theirs",
        arcs,
    )
    yield race(
        "`lattice posteriors`" + suffix,
        f"lattice posteriors ark:lat ours.post {SCALE}",
        ["lattice-arc-post"],
        f"lattice-arc-post {SCALE} --print-alignment=false {MODEL} ark:lat theirs.post",
    )
    yield race(
        "`lattice mbr`" + suffix,
        f"lattice mbr ark:lat {SPELLED} --threads 1",
        ["lattice-mbr-decode"],
        f"lattice-mbr-decode {SCALE} ark:lat ark,t:- | {to_words()}",
        error_rates,
    )


def tools(bench: Bench) -> Rows:
    stored_lattices("dev test", bench.every())
    yield from light_tools()
    count = 100 if bench.full else 20
    yield race(
        f"`lattice nbest`, {count} each",
        f"lattice nbest ark:lat -n {count} {SPELLED}",
        ["lattice-to-nbest", "nbest-to-linear"],
        f"lattice-to-nbest --n={count} {SCALE} ark:lat ark:- | "
        f"nbest-to-linear ark:- ark:/dev/null ark,t:- | {to_words()}",
        same_lines,
    )
    yield race(
        "`lattice oracle`",
        f"lattice oracle ark:lat ref --words {WORDS} --json",
        ["lattice-oracle"],
        f"cat ref | {to_ids(otherwise='999999')} | lattice-oracle ark:lat ark:- ark:/dev/null",
        same_errors,
    )
    yield race(
        "`lattice align-words`",
        f"lattice align-words {BOUNDARIES} {MODEL} ark:lat ark:ours --threads 1",
        ["lattice-align-words"],
        f"lattice-align-words {BOUNDARIES} {MODEL} ark:lat ark:theirs",
        arcs,
    )
    yield race(
        "`lattice ctm`",
        f"lattice ctm ark:lat --model {MODEL} {SPELLED} --threads 1",
        ["lattice-align-words", "lattice-to-ctm-conf"],
        f"lattice-align-words {BOUNDARIES} {MODEL} ark:lat ark:- | "
        f"lattice-to-ctm-conf --decode-mbr=false {SCALE} ark:- - | {to_words(5, '5')}",
        same_times,
    )


def seven_hours(bench: Bench) -> Rows:
    stored_lattices("dev test", bench.every())
    lattices = list(read_lattices("ark:lat"))
    write_lattices("ark:lat", ((f"{n}-{key}", each) for n in range(COPIES) for key, each in lattices))
    write("ref", [f"{n}-{line}" for n in range(COPIES) for line in lines_of("ref")])
    yield from light_tools(", seven hours")


JOBS = [tools, seven_hours]
