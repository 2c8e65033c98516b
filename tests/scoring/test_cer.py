import json
import shutil


def test_characters_are_counted_as_by_kaldis_tokenizer(loglin, tmp_path):
    """Spaces do not count, and a mark is one character: 我爱北京 [noise] c a t against 我爱南京 c a t s."""
    (tmp_path / "ref").write_text("a 我爱北京 [noise]\nb cat\nc ox\n")
    (tmp_path / "hyp").write_text("a 我 爱 南京\nb cat s <unk>\n")
    arguments = "wer", tmp_path / "ref", tmp_path / "hyp"
    assert "%CER 50.00 [ 5 / 10, 1 ins, 3 del, 1 sub ] [PARTIAL]" in loglin(*arguments, "--cer")
    result = json.loads(loglin(*arguments, "--cer", "--json"))
    assert (result["cer"], result["character_errors"], result["characters"]) == (50, 5, 10)


def test_only_the_characters_need_be_shared(loglin, tmp_path):
    lines = [[chr(0x4E00 + 7 * row + column) for column in range(20)] for row in range(100)]
    for name, space in ("ref", ""), ("hyp", " "):
        (tmp_path / name).write_text("".join(f"u{n} {space.join(line)}\n" for n, line in enumerate(lines)))
    assert "vocabulary" in loglin("wer", tmp_path / "ref", tmp_path / "hyp", fails=True)
    assert "%CER 0.00 [ 0 / 2000" in loglin("wer", tmp_path / "ref", tmp_path / "hyp", "--cer")


def test_score_gives_the_rate_of_the_hypotheses_that_it_chose(demo, loglin, tmp_path):
    decode_dir = shutil.copytree(demo / "exp/tri2b/decode_dev", tmp_path / "decode")
    result = json.loads(
        loglin("score", demo / "data/dev", demo / "exp/tri2b/graph", decode_dir, "--cer", "--json")
    )
    expected = json.loads(loglin("wer", demo / "data/dev/text", result["hypotheses"], "--cer", "--json"))
    assert 0 < result["cer"] == expected["cer"] < result["wer"]
