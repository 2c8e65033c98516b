import numpy as np
import pytest


def agreeing_sentences(count, seed, verb="sees"):
    """The last word repeats the first, too far back for a 4-gram. There are 6 * 5^3 such sentences."""
    random = np.random.default_rng(seed)
    rows = zip(random.integers(6, size=count), *random.integers(5, size=(3, count)), strict=True)
    return "".join(f"é{name} {verb} a{a} b{b} c{c} é{name}\n" for name, a, b, c in rows)


@pytest.fixture(scope="session")
def texts(tmp_path_factory):
    directory = tmp_path_factory.mktemp("texts")
    for seed, (name, count) in enumerate({"train": 1500, "valid": 100}.items()):
        (directory / name).write_text(agreeing_sentences(count, seed), "utf-8")
        (directory / f"other {name}").write_text(agreeing_sentences(count // 5, seed + 2, "a0"), "utf-8")
    return directory
