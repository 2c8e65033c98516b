import pytest

from loglin.errors import LoglinError
from loglin.io import checkpoint
from loglin.lm.ngram.options import NgramOptions


def test_a_refusal_names_each_difference(tmp_path):
    def run(text, **options):
        return checkpoint.identity(
            [NgramOptions(**options)], {"the text of --valid": text, "more": (1, 2)}, ["threads"]
        )

    first = run(5, threads=1)
    assert checkpoint.is_same_run(tmp_path, first, run(5, threads=2), False)
    other = run(6, order=3, memory="1G")
    named = "differs: `memory` was not given and is 1G; `order` was 4 and is 3; the text of `valid` has"
    with pytest.raises(LoglinError, match=named):
        checkpoint.is_same_run(tmp_path, first, other, False)
    assert not checkpoint.is_same_run(tmp_path, first, other, True)


def test_a_claim_clears_what_a_killed_run_half_wrote_and_nothing_else(tmp_path):
    (tmp_path / "m[1].training").mkdir()
    for name in ("m[1].training/.part-0123abcd-x", ".part-0123abcd-m1"):
        (tmp_path / name).touch()
    output = tmp_path / "m[1]"
    with checkpoint.claimed(output), pytest.raises(LoglinError, match="another run"):
        checkpoint.claimed(output).__enter__()
    assert [path.name for path in tmp_path.iterdir()] == [".part-0123abcd-m1"]


@pytest.mark.parametrize(("minutes", "writing", "wait"), [(3, 1, 180), (3, 100, 900), (0, 100, 0)])
def test_slow_checkpoints_come_less_often(minutes, writing, wait, monkeypatch):
    now = 0
    monkeypatch.setattr(checkpoint.time, "monotonic", lambda: now)
    schedule = checkpoint.CheckpointTimer(minutes)
    with schedule.writing():
        now += writing
    now += wait - 1
    assert not schedule.due()
    now += 1
    assert schedule.due()
