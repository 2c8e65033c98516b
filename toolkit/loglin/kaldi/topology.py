"""Kaldi's HMM topology: the states and transitions of each phone."""

from typing import NamedTuple

import numpy as np

from loglin.kaldi.source import Source

NO_PDF = -1


class HmmState(NamedTuple):
    forward_class: int
    self_loop_class: int
    transitions: list[tuple[int, float]]  # target state and probability


Topology = dict[int, list[HmmState]]  # by phone; the last state is the final one, and emits nothing


def is_chain_phone(states: list[HmmState]) -> bool:
    """True of today's chain topology, and of the one from before self-loops had pdfs of their own."""
    classes = {number for state in states for number in (state.forward_class, state.self_loop_class)}
    return len(classes - {NO_PDF}) > 1 and any(
        target == len(states) - 1 for target, _ in states[0].transitions
    )


def _parse_binary(source: Source) -> Topology:
    source.integers()  # the phones, which the next list implies
    entry_of_phone = source.integers()
    separate_self_loops = (count := source.integer()) == -1
    if separate_self_loops:
        count = source.integer()

    def state() -> HmmState:
        forward = source.integer()
        self_loop = source.integer() if separate_self_loops else forward
        return HmmState(
            forward, self_loop, [(source.integer(), source.real()) for _ in range(source.count())]
        )

    entries = [[state() for _ in range(source.count())] for _ in range(count)]
    source.expect("</Topology>")
    return {phone: entries[entry] for phone, entry in enumerate(entry_of_phone) if 0 <= entry < count}


def _parse_text_state(source: Source) -> HmmState:
    source.integer()  # its number: states come in order
    forward = self_loop = NO_PDF
    transitions = []
    tags = ("<PdfClass>", "<ForwardPdfClass>", "<SelfLoopPdfClass>", "<Transition>", "</State>")
    while (tag := source.expect(*tags)) != "</State>":
        if tag == "<Transition>":
            transitions.append((source.integer(), source.real()))
        elif tag == "<SelfLoopPdfClass>":
            self_loop = source.integer()
        else:
            forward = self_loop = source.integer()
    return HmmState(forward, self_loop, transitions)


def _parse_text(source: Source) -> Topology:
    topology: Topology = {}
    while source.expect("<TopologyEntry>", "</Topology>") == "<TopologyEntry>":
        source.expect("<ForPhones>")
        phones = source.numbers(source.until(b"</ForPhones>", "is cut short in a list of phones"), np.int32)
        states = []
        while source.expect("<State>", "</TopologyEntry>") == "<State>":
            states.append(_parse_text_state(source))
        topology |= dict.fromkeys(phones.tolist(), states)
    return topology


def parse_topology(source: Source) -> Topology:
    source.expect("<Topology>")
    topology = _parse_binary(source) if source.binary else _parse_text(source)
    shared = {id(states): (phone, states) for phone, states in topology.items()}  # phones share their entries
    for phone, states in shared.values():
        if not all(0 <= target < len(states) for state in states for target, _ in state.transitions):
            raise source.error(f"is damaged: phone {phone} has a transition to a state that it lacks")
    return topology
