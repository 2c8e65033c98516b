from contextlib import chdir

import pytest

from tests.decode.helpers import subset


@pytest.fixture
def in_corpus(demo, monkeypatch):
    monkeypatch.chdir(demo)


@pytest.fixture(scope="session")
def work(demo, loglin, tmp_path_factory):
    """A model, a few utterances and their log-likelihoods."""
    work = tmp_path_factory.mktemp("decode")
    with chdir(demo):
        loglin("am", "train", "data/train", "exp/tri2b_ali", work / "am", "--sweeps", 0.05, "--threads", 1)
        subset(demo / "data/dev", work / "dev", 6)
        loglin("am", "forward", work / "am", work / "dev", f"ark:{work}/scores.ark", "--no-quick")
    return work
