import re

import pytest

from loglin.errors import LoglinError
from loglin.lm.ngram.options import NgramOptions
from loglin.runtime import memory
from loglin.runtime.memory import require_memory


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
    with pytest.raises(LoglinError, match=r"may use 476\.8 MB"):
        require_memory(600_000_000, "this")


def test_a_limit_on_the_address_space_counts(monkeypatch):
    monkeypatch.setattr(memory.resource, "getrlimit", lambda _: (200 << 20, -1))
    assert memory.memory_budget(None) == 100 << 20


def test_a_budget_is_a_limit_too():
    budget = memory.memory_budget("1.5g")
    require_memory(3 << 29, "this", budget=budget)
    with pytest.raises(LoglinError, match=r"this needs 2\.0 GB of memory, and this process may use 1\.5 GB"):
        require_memory(2 << 30, "this", budget=budget)


@pytest.mark.parametrize("needed", [(150 << 20) + 1, 1010 << 20, (3 << 30) + 1])
def test_the_size_that_a_refusal_names_is_enough(needed):
    with pytest.raises(LoglinError) as refusal:
        require_memory(needed, "this", budget=1)
    assert memory.memory_budget(re.search("needs (.*) of", str(refusal.value))[1]) >= needed


def test_disk_is_measured_where_a_directory_will_be(tmp_path):
    memory.require_disk(tmp_path / "not" / "yet", 1000, "this")
    with pytest.raises(LoglinError, match=r"yet: this needs 1,073,741,824\.0 GB of disk"):
        memory.require_disk(tmp_path / "not" / "yet", 1 << 60, "this")
