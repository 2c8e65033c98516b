from pathlib import Path

import pytest

from loglin.kaldi.topology import NO_PDF, HmmState, is_chain_phone
from loglin.kaldi.transitions import read_transition_model

FINAL = HmmState(NO_PDF, NO_PDF, [])


@pytest.mark.parametrize("name", ["chain.mdl", "chain.txt"])
def test_a_chain_model_shows_in_its_topology(demo, name):
    assert read_transition_model(Path(__file__).parents[1] / "recorded/files" / name).is_chain
    assert not read_transition_model(demo / "exp/tri2b/final.mdl").is_chain


def test_the_first_chain_topology_counts_and_a_one_state_hmm_does_not():
    assert is_chain_phone([HmmState(0, 0, [(1, 0.5), (2, 0.5)]), HmmState(1, 1, [(1, 0.5), (2, 0.5)]), FINAL])
    assert not is_chain_phone([HmmState(0, 0, [(0, 0.5), (1, 0.5)]), FINAL])
