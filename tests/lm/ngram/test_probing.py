import numpy as np
import pytest

from loglin.errors import InputError
from loglin.lm.load import load_model
from loglin.lm.ngram import probing
from tests.lm.helpers import format_arpa, parse_arpa, random_text, trained


@pytest.mark.parametrize("part_bits", [2, 16])
@pytest.mark.parametrize(("order", "prune"), [(2, None), (3, (1,)), (4, (0, 0, 1)), (6, None)])
def test_stock_kenlm_reads_the_same_model_as_from_the_arpa(tmp_path, monkeypatch, order, prune, part_bits):
    monkeypatch.setattr(probing, "PART_BITS", part_bits)
    sentences = random_text(order, sentences=100)
    for name in ("lm.arpa", "lm.bin"):
        trained(tmp_path / name, sentences, order=order, prune=prune)
    arpa, binary = (
        pytest.importorskip("kenlm").Model(str(tmp_path / name)) for name in ("lm.arpa", "lm.bin")
    )
    for words in sentences + random_text(99, sentences=50, words=70):
        assert list(binary.full_scores(" ".join(words))) == list(arpa.full_scores(" ".join(words)))


@pytest.mark.parametrize("prune", [None, (0, 1)])
def test_holds_what_build_binary_writes(tmp_path, kaldi, loglin, prune):
    """Flags included. Only the order of colliding entries may differ."""
    for name in ("lm.arpa", "trained.bin"):
        trained(tmp_path / name, random_text(3), prune=prune)
    loglin("ngram", "compile", tmp_path / "lm.arpa", "--output", tmp_path / "compiled.bin")
    kaldi("build_binary lm.arpa theirs.bin", cwd=tmp_path)

    def contents(name):
        data = (tmp_path / name).read_bytes()
        return np.sort(np.frombuffer(data, np.uint32, len(data) // 4)).tolist()

    assert contents("trained.bin") == contents("compiled.bin") == contents("theirs.bin")


def test_opens_a_trie(tmp_path, kaldi):
    model = trained(tmp_path / "lm.arpa", [*random_text(3), ["x<unk>"]])
    kaldi("build_binary trie lm.arpa trie.bin", cwd=tmp_path)
    trie = load_model(tmp_path / "trie.bin")
    assert sorted(trie.words) == sorted(model.words)
    assert trie.score("w1 w4 zz w0") == model.score("w1 w4 zz w0")


@pytest.mark.parametrize("size", [60, 100, 130, 3000, -40])
def test_a_binary_cut_short_is_an_error(tmp_path, size):
    trained(tmp_path / "lm.bin", random_text(3, sentences=50))
    (tmp_path / "cut.bin").write_bytes((tmp_path / "lm.bin").read_bytes()[:size])
    with pytest.raises(InputError, match=r"cut\.bin") as error:
        _ = load_model(tmp_path / "cut.bin").words
    assert ".cc:" not in str(error.value)


@pytest.mark.parametrize(
    ("command", "name"), [("train", "lm.bin.gz"), ("compile", "lm.bin.gz"), ("compile", "lm.arpa")]
)
def test_refuses_a_misleading_name(tmp_path, loglin, command, name):
    assert "binary" in loglin("ngram", command, tmp_path / "input", "--output", tmp_path / name, fails=True)


@pytest.mark.parametrize("order", [2, 3, 5])
@pytest.mark.parametrize(
    "kind", ["trie", "-a 3 trie", "-q 16 trie", "-q 16 -b 15 -a 255 trie", "-v trie", "-r"]
)
def test_opens_every_kind_of_binary(tmp_path, kaldi, order, kind):
    """The models have no <unk>, which KenLM then adds."""
    for each in range(1, order + 1):
        trained(path := tmp_path / f"{each}.arpa", random_text(3), order=each)
        grams = parse_arpa(path.read_text())
        if kind != "-r":  # which crashes build_binary on such a model
            del grams["<unk>",]
        path.write_text(format_arpa(grams))
    if kind == "-r":
        kind += f" '{' '.join(f'{each}.arpa' for each in range(1, order))}'"
    kaldi(f"build_binary {kind} {order}.arpa lm.bin", cwd=tmp_path)
    binary, arpa = load_model(tmp_path / "lm.bin"), load_model(path)
    for words in random_text(4, 30):
        assert binary.score(words) == pytest.approx(arpa.score(words), abs=1e-3)
    if "-v" not in kind:
        assert sorted(binary.words) == sorted(arpa.words)
