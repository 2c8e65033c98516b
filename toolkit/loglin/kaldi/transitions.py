"""Kaldi's transition model, which says what each transition-id stands for."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from loglin.io.files import PathLike
from loglin.kaldi.matrix import parse_vector
from loglin.kaldi.source import Source
from loglin.kaldi.stream import open_input
from loglin.kaldi.topology import Topology, is_chain_phone, parse_topology
from loglin.runtime.arrays import Bools, Floats, Ints

MAX_PDFS = 1 << 20
MAX_LOG_PROB = 10.0  # Kaldi only warns of a topology whose probabilities do not sum to 1


@dataclass(frozen=True, eq=False)
class TransitionModel:
    """The arrays after `tuples` are indexed by transition-id, which counts from 1; index 0 is filler."""

    topology: Topology
    tuples: Ints  # row s - 1 is transition-state s: phone, HMM state, forward pdf, self-loop pdf
    state: Ints  # the transition-state, from 1
    phone: Ints
    hmm_state: Ints
    target: Ints  # the HMM state that the transition enters
    pdf: Ints
    is_self_loop: Bools
    is_final: Bools
    log_prob: Floats

    def __repr__(self) -> str:
        return f"TransitionModel({self.num_ids} transition-ids, {self.num_pdfs} pdfs)"

    @property
    def num_ids(self) -> int:
        """The highest transition-id."""
        return len(self.pdf) - 1

    @cached_property
    def num_pdfs(self) -> int:
        return int(self.tuples[:, 2:].max()) + 1

    @cached_property
    def is_chain(self) -> bool:
        """Whether the topology is a chain model's, whose scores are at scale 1 and a reduced frame rate.

        There every phone can be passed in one frame, and takes other pdfs for any further ones.
        """
        return all(map(is_chain_phone, self.topology.values()))

    @cached_property
    def fingerprint(self) -> str:
        """Equal for models of one tree and topology, however they were trained."""
        structure = np.stack([self.phone, self.hmm_state, self.target, self.pdf])
        return hashlib.sha256(structure.data).hexdigest()[:16]


def _parse_tuples(source: Source) -> Ints:
    tag = source.expect("<Triples>", "<Tuples>")
    width = 3 if tag == "<Triples>" else 4
    tuples = source.integer_run(width * source.count()).reshape(-1, width)
    source.expect(tag.replace("<", "</"))
    if not len(tuples) or tuples.min() < 0 or tuples[:, 2:].max() >= MAX_PDFS:
        raise source.error(f"is damaged: it needs transition-states with pdfs from 0 to {MAX_PDFS - 1:,}")
    return tuples.take([0, 1, 2, width - 1], axis=1)


def _parse(source: Source) -> TransitionModel:
    source.start_object()
    if (found := source.token()) == "<Nnet3>":
        raise source.error("is a raw nnet3 network, with no transition model; give the system's final.mdl")
    if found != "<TransitionModel>":
        raise source.unexpected(found, "the <TransitionModel> of a Kaldi final.mdl")
    topology = parse_topology(source)
    tuples = _parse_tuples(source)
    source.expect("<LogProbs>")
    log_prob = parse_vector(source).astype(np.float32)
    if not (log_prob <= MAX_LOG_PROB).all():
        raise source.error("is damaged: a transition's probability is NaN or far above 1")
    source.expect("</LogProbs>")
    source.expect("</TransitionModel>")

    rows = [(0, 0, 0, -1, 0, False)]
    for number, (phone, hmm_state, forward_pdf, self_loop_pdf) in enumerate(tuples.tolist(), 1):
        states = topology.get(phone, [])
        if hmm_state >= len(states):
            raise source.error(f"is damaged: the topology has no state {hmm_state} of phone {phone}")
        if len(rows) > len(log_prob):
            break
        for target, _ in states[hmm_state].transitions:
            pdf = self_loop_pdf if target == hmm_state else forward_pdf
            rows.append((number, phone, hmm_state, target, pdf, target == len(states) - 1))
    if len(rows) != len(log_prob):
        raise source.error(
            f"is damaged: its {len(log_prob) - 1} probabilities are not one for each transition"
        )
    state, phones, hmm_states, targets, pdfs, final = np.array(rows, np.int32).T.copy()
    is_self_loop, is_final = targets == hmm_states, final != 0
    return TransitionModel(
        topology, tuples, state, phones, hmm_states, targets, pdfs, is_self_loop, is_final, log_prob
    )


def read_transition_model(name: PathLike) -> TransitionModel:
    """Read the transition model that begins any `final.mdl`: GMM, nnet3 or chain.

    Parameters
    ----------
    name : path
        The file, or a pipe.

    Returns
    -------
    TransitionModel
        Its arrays `pdf`, `phone`, `hmm_state` and `is_self_loop` are indexed by transition-id.

    Examples
    --------
    >>> import loglin
    >>> loglin.read_transition_model("exp/tri2b/final.mdl").num_pdfs
    424
    """
    with open_input(name) as source:
        return _parse(source)
