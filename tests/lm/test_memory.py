import pytest

from loglin.errors import LoglinError
from loglin.lm import memory
from loglin.lm.ngram.options import NgramOptions
from loglin.lm.rnnme.architecture import require_memory


@pytest.mark.parametrize(
    ("membership", "limits"),
    [
        ("0::/job/step", {"job/step/memory.max": "max", "job/memory.max": "500000000"}),
        ("3:cpu:/\n4:memory:/outside/of/the/container", {"memory/memory.limit_in_bytes": "500000000"}),
    ],
)
def test_the_limit_of_a_job_or_a_container_counts(membership, limits, tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "MEMBERSHIP", tmp_path / "cgroup")
    monkeypatch.setattr(memory, "GROUPS", tmp_path)
    require_memory(600_000_000, "this")
    for name, text in {"cgroup": membership, **limits}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert NgramOptions().memory_bytes() == 250_000_000
    with pytest.raises(LoglinError, match=r"may use 0\.5"):
        require_memory(600_000_000, "this")
