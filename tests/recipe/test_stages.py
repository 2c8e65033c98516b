"""What the stages ask for, with nothing run."""

import pytest

from loglin.recipe import stages
from loglin.recipe.egs import Layout
from loglin.recipe.options import RecipeOptions


@pytest.fixture
def commands(demo, tmp_path, monkeypatch):
    monkeypatch.chdir(demo)

    def of(stage, **options):
        steps = stage(Layout(RecipeOptions(**options), tmp_path), None)
        return {step.name: " ".join(map(str, step.arguments)).replace(f"{tmp_path}/", "") for step in steps}

    return of


def test_no_weight_is_chosen_on_the_test_set(commands):
    scoring = commands(stages.scoring)
    on_test = [
        name.removeprefix("score_").removesuffix("_test") for name in scoring if name.endswith("_test")
    ]
    assert len(on_test) == 6
    for row in on_test:
        assert f"--tuned-on decode/{row}_dev" in scoring[f"score_{row}_test"]
    assert all("--hold-out-speakers" in command for command in commands(stages.scoring, dev="").values())


def test_each_round_trains_on_the_alignments_of_the_one_before(commands):
    assert [command.split(" --")[0] for command in commands(stages.acoustic_model, realign=2).values()] == [
        "am train data/train exp/tri2b_ali am_0",
        "am align am_0 data/lang data/train am_0_ali",
        "am train data/train am_0_ali am_1",
        "am align am_1 data/lang data/train am_1_ali",
        "am train data/train am_1_ali am",
    ]
