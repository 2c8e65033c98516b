"""Which language model lattices hold, and how it was charged: by their record, or else by their paths."""

import base64
import math
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any, Self

import numpy as np

from loglin.errors import InputError
from loglin.io.files import PathLike
from loglin.kaldi.record import RECORD_FILE, Record, read_record
from loglin.kaldi.symbols import SymbolTable
from loglin.lattice.archive import DirectoryLattices
from loglin.lattice.lattice import Lattice
from loglin.lattice.origin import look_ahead
from loglin.lattice.path_sample import (
    ARCS,
    LATTICES,
    LEAST_MISFIT,
    WORD_COSTS,
    Bounds,
    PathSample,
    score_tokens,
)
from loglin.lattice.replacement import Replacement
from loglin.lattice.scale import find_scale
from loglin.lm.kaldi import ConstArpa
from loglin.lm.load import load_model
from loglin.lm.protocol import END, LanguageModel, number_words, score_by_steps
from loglin.lm.unknown import UnknownShare
from loglin.runtime.arrays import Bools, Floats

RECORDED_SENTENCES, RECORDED_WORDS = 5, 15
SAME_COST = 0.02  # nats per token, which allows for another instruction set
ENOUGH_WORDS = 100
SHARE_ODDS = 10.0  # twice the log likelihood ratio that overturns the expected share
FREE = (-np.inf, np.inf)


@dataclass(frozen=True)
class RecordedModel:
    """What a record says of the model in rescored lattices.

    A model is known by its costs for a few sentences, which are the same in every file format.
    """

    name: str
    sentences: list[str]
    costs: list[float]
    unknown_share: list[float] | None  # None for a mixture
    vocabulary: str  # a compressed bit for each word id: whether the first pass could give it

    @classmethod
    def put_in(cls, replacement: Replacement, best: Sequence[Sequence[int]]) -> Self:
        used = [index for index, weight in enumerate(replacement.weights) if weight]
        is_plain = ~(replacement.is_lacked | replacement.is_token)[used].any(axis=0)
        sentences = [
            " ".join(replacement.words[word] for word in takewhile(is_plain.__getitem__, words))
            for words in (each[:RECORDED_WORDS] for each in best[:RECORDED_SENTENCES])
        ]
        scores = np.stack([_scores(model, sentences) for model in replacement.new])
        costs = _sentence_costs(replacement.mixed(scores), sentences)
        name = " mixed with ".join(str(replacement.new[index].path or "a model") for index in used)
        share = list(replacement.shares[used[0]]) if len(used) == 1 else None
        bits = base64.b64encode(zlib.compress(np.packbits(replacement.vocabulary).tobytes()))
        return cls(name, sentences, costs, share, bits.decode())

    @classmethod
    def of(cls, record: Record) -> Self | None:
        """None unless the record names one whole model."""
        if not record.language_models:
            return None
        values: Mapping[str, Any] = record.language_models[0]
        try:
            share = values["unknown_share"] and [
                float(part) for part in UnknownShare(*values["unknown_share"])
            ]
            sentences, costs = list(map(str, values["sentences"])), list(map(float, values["costs"]))
            if len(sentences) != len(costs):
                raise ValueError
            held = cls(str(values["name"]), sentences, costs, share, values["vocabulary"])
            held.is_in_vocabulary(1)
            return held
        except (KeyError, TypeError, ValueError, zlib.error) as error:
            raise InputError(RECORD_FILE, "is damaged (language_models is impossible); remove it") from error

    def is_in_vocabulary(self, size: int) -> Bools:
        packed = zlib.decompressobj().decompress(base64.b64decode(self.vocabulary), size)
        return np.unpackbits(np.frombuffer(packed, np.uint8), count=size).astype(bool)

    def is_model(self, model: LanguageModel | None) -> bool:
        if model is None:
            return False
        costs = _sentence_costs(_scores(model, self.sentences), self.sentences)
        tokens = [len(sentence.split()) + 1 for sentence in self.sentences]
        return bool(np.allclose(costs, self.costs, rtol=0, atol=SAME_COST * np.array(tokens)))

    def refusal(self, replacement: Replacement, source: object) -> InputError:
        way_out = (
            "give that as `old_lm`, or" if self.unknown_share else "a mixture cannot be taken out again, so"
        )
        return InputError(
            source,
            f"was rescored with {self.name}, as its {RECORD_FILE} says, so {_old_name(replacement)} is "
            f"wrong; {way_out} rescore the first-pass lattices (`check_old_lm=False` skips this check)",
        )


def _scores(model: LanguageModel, sentences: Sequence[str]) -> Floats:
    words, tokens = number_words(sentences)
    return score_by_steps(model.scorer(words), tokens)


def _sentence_costs(scores: Floats, sentences: Sequence[str]) -> list[float]:
    ends = np.flatnonzero(number_words(sentences)[1] == END) + 1
    return [round(-float(each.sum()), 3) for each in np.split(scores, ends)[:-1]]


def choose_old_model(decode_dir: PathLike, symbols: SymbolTable, candidates: Sequence[PathLike]) -> PathLike:
    """The file that best fits a decode directory, or the first if nothing tells them apart.

    Rescoring still refuses that model if the lattices hold yet another.
    """
    if len(candidates) == 1:
        return candidates[0]
    models = [load_model(path, symbols=symbols) for path in candidates]
    if held := RecordedModel.of(read_record(decode_dir)):
        return next(
            (path for path, model in zip(candidates, models, strict=True) if held.is_model(model)),
            candidates[0],
        )
    scale, lattices = find_scale(DirectoryLattices(decode_dir), decode_dir)
    first = [
        each
        for each in look_ahead(lattices, LATTICES, ARCS)[0].values()
        if each.word.max(initial=0) < len(symbols)
    ]
    if not len((sample := PathSample(first, symbols.words, scale)).graph):
        return candidates[0]

    def misfit(model: LanguageModel) -> float:
        if not np.isfinite(costs := -sample.totals(sample.scores(model))).all():
            return math.inf
        return round(sample.deviation(sample.residuals([costs], [(1, 1)])), 3)

    return candidates[int(np.argmin([misfit(model) for model in models]))]


def with_old_share(
    replacement: Replacement, lattices: Sequence[Lattice], scale: float, held: RecordedModel | None = None
) -> Replacement:
    """The replacement that takes out the share of the unknown word with which the old model was put in.

    A decoding graph and Kaldi's rescoring charge no share, and loglin's rescoring does.
    """
    old = replacement.old
    if old is None:
        return replacement
    is_lacked, is_token = replacement.is_lacked[-1], replacement.is_token[-1]
    if held and held.unknown_share:
        return replacement.for_lattices(
            held.is_in_vocabulary(len(is_lacked)), UnknownShare(*held.unknown_share)
        )
    if not is_lacked.any():
        return replacement
    seen = np.zeros(len(replacement.words), bool)
    for lattice in lattices:
        seen[lattice.word] = True
    seen[0] = False
    earlier = _earlier_vocabulary(replacement, seen)
    is_rescored = bool((seen & is_lacked).any())
    shared = replacement.share(-1, earlier)
    if not replacement.is_open[-1]:
        share = UnknownShare()
    else:
        shares = [shared, UnknownShare()]  # the likeliest first
        if isinstance(old, ConstArpa):
            shares.reverse()
        elif not is_rescored:
            shares = [shared._replace(token=0.0), shared]
        sample = PathSample(lattices, replacement.words, scale, is_lacked | is_token)
        share = _best_share(sample, old, shares, is_lacked, is_token)
    return replacement.for_lattices(earlier if is_rescored or share.token else replacement.vocabulary, share)


def _earlier_vocabulary(replacement: Replacement, seen: Bools) -> Bools:
    """The words of the first pass, if the lattices were rescored since: the new models' if they can be."""
    new = replacement.is_word & ~replacement.is_lacked[: len(replacement.new)].all(axis=0)
    can_be = not (seen & ~new).any() and (new & replacement.is_lacked[-1]).any()
    return new if can_be else replacement.is_word


def _best_share(
    sample: PathSample, old: LanguageModel, shares: list[UnknownShare], is_lacked: Bools, is_token: Bools
) -> UnknownShare:
    # The paths of one lattice repeat a few differences, so they count for no more than three.
    if not (freedom := min(len(sample.graph) - len(sample.best), 3 * len(sample.best))):
        return shares[0]
    scores = sample.scores(old)
    costs = [-sample.totals(scores + share.where(is_lacked, is_token)[sample.tokens]) for share in shares]
    expected, other = (float(np.square(sample.residuals([each], [(1, 1)])).sum()) for each in costs)
    return shares[expected - other > SHARE_ODDS * other / freedom + 1e-3]


def check_paths(replacement: Replacement, sample: PathSample, source: object) -> None:
    """Refuses lattices whose costs, with the old model out, would still follow one of the models."""
    scale = min(replacement.lm_scale, 1)
    if not len(sample.graph) or not scale:
        return
    # Under `lm_scale` the lattices need hold only that much of the old model, and any other for the rest.
    word_costs = WORD_COSTS if scale == 1 else FREE
    old = [] if replacement.old is None else [-sample.totals(_token_scores(replacement, sample, -1))]
    old_bounds: list[Bounds] = [(scale, 1.0)] * len(old)
    if not sample.could_refute(sample.residuals(old, old_bounds, word_costs)):
        return  # as for most right input, which so costs the new models nothing
    new = np.stack([_token_scores(replacement, sample, index) for index in range(len(replacement.new))])
    costs = [*old, -sample.totals(replacement.mixed(new))]
    claimed = sample.residuals(costs, [*old_bounds, (0, 1 - scale)], word_costs)
    if not sample.refutes(claimed, sample.residuals(costs, [FREE] * len(costs), FREE)):
        return
    rivals = [sample.deviation(sample.residuals([-sample.totals(each)], [(1, 1)])) for each in new]
    bare, ours = sample.deviation(sample.residuals([], [])), sample.deviation(claimed)
    advice = "give the model that they were decoded or last rescored with as `old_lm`"
    if min(rivals) < min(bare, ours / 2):
        likely = replacement.new[int(np.argmin(rivals))].path or "the new model"
        advice = (
            f"they fit {likely} ({min(rivals):.2f}): were they rescored already, or are the models swapped?"
        )
    elif bare < LEAST_MISFIT:
        advice = f"they seem to hold none ({bare:.2f}), which is `old_lm='none'`"
    raise InputError(
        source,
        f"{_old_name(replacement)} is not what the lattices hold: it leaves the graph costs of competing "
        f"paths off by {ours:.2f} nats; {advice} (`check_old_lm=False` skips this check)",
    )


def _token_scores(replacement: Replacement, sample: PathSample, index: int) -> Floats:
    shares = replacement.shares[index].where(replacement.is_lacked[index], replacement.is_token[index])
    return sample.scores(replacement.models[index]) + shares[sample.tokens]


def _old_name(replacement: Replacement) -> str:
    return f"`old_lm` {'none' if replacement.old is None else replacement.old.path}".strip()


def check_perplexity(replacement: Replacement, sentences: Sequence[Sequence[int]], source: object) -> None:
    """Another system's words.txt spells every id, but as random words. G.fst holds ids, so fits any."""
    tokens: list[int] = []
    for sentence in sentences:
        tokens += [*sentence, END]
        if len(tokens) >= ENOUGH_WORDS:
            break
    else:
        return
    ids = np.array(tokens, np.int32)
    scores = np.stack([score_tokens(model, replacement.words, ids) for model in replacement.models])
    replacement.share_unknown_mass(scores, ids)
    costs = -replacement.mixed(scores)[~replacement.absent_in_new[np.maximum(ids, 0)]]
    excess = float(costs.mean()) - 1  # A margin of one nat a word lets an untrained model pass.
    guesses = (math.log1p(len(model.words)) for model in replacement.new)
    if math.log(len(replacement.words)) < excess < math.inf and excess > max(guesses):
        words = " ".join(replacement.words[word] for word in sentence[:8])
        raise InputError(
            source,
            f"the best paths read as random words ({words!r}), with a perplexity of "
            f"{math.exp(min(excess + 1, 99)):,.0f}; is this the lattices' words.txt? "
            "If it is, use `check_words=False`",
        )
