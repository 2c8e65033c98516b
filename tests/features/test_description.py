import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from loglin.errors import InputError
from loglin.features.description import GIVEN_WARPS, FrontEndDescription, describe_features
from loglin.features.mfcc_options import MfccOptions
from loglin.kaldi.matrix import matrix_writer

NO_ENERGY = "--use-energy=false\n"


def described(**options):
    return FrontEndDescription(MfccOptions(**options))


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def store(data, archive, dim=13):
    for directory in Path(data), Path(archive).parent:
        directory.mkdir(parents=True, exist_ok=True)
    with matrix_writer(f"ark,scp:{archive},{data}/feats.scp") as put:
        put("u", np.ones((3, dim), "f4"))


@pytest.fixture(autouse=True)
def egs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write({"conf/mfcc.conf": NO_ENERGY})


@pytest.mark.parametrize(
    "options",
    [
        {"dither": 0, "energy_floor": 1},
        {"allow_downsample": True, "channel": 1, "snip_edges": False},
        {"high_freq": 8000},
        {"vtln_low": 60, "blackman_coeff": 0.4},
    ],
)
def test_harmless_differences(options):
    assert described(**options).differences(described()) == []


def test_differences_are_named():
    plain = described()
    assert described(sample_frequency=8000, use_energy=False).differences(plain) == [
        "--sample-frequency is 8000, not 16000",
        "--use-energy is false, not true",
    ]
    assert described(high_freq=-400).differences(plain) == ["--high-freq is 7600, not 8000"]
    assert replace(plain, voicedness=True).differences(plain) == ["`voicedness` is true, not false"]
    assert plain.differences(replace(plain, vtln="ab")) == ["the VTLN model is none, not ab"]
    assert "cepstra is 3, not 0" in replace(plain, other_columns=3).differences(plain)[0]
    assert not replace(plain, vtln=GIVEN_WARPS).differences(plain)


def test_it_survives_json():
    whole = FrontEndDescription(MfccOptions(num_ceps=20), True, "ab")
    again = FrontEndDescription.from_json(json.loads(json.dumps(whole.to_json())), "model")
    assert again == whole and again.vtln_model == Path("model/vtln.model") and again.dim == 21
    with pytest.raises(InputError, match="newer loglin"):
        FrontEndDescription.from_json({"kind": "other"}, "model")


@pytest.mark.parametrize(
    ("archive", "dim", "others", "applies"),
    [
        ("feats/train.ark", 13, {}, True),
        ("mfcc/train.ark", 16, {"conf/plp.conf": "", "conf/mfcc_hires.conf": "--num-ceps=20"}, True),
        ("mfcc/train.ark", 40, {}, False),
        ("plp/raw_plp_train.1.ark", 13, {}, False),
        ("feats/train.ark", 13, {"conf/plp.conf": ""}, False),
        ("mfcc/train.ark", 13, {"conf/mfcc_8k.conf": "--sample-frequency=8000"}, False),
    ],
)
def test_the_egs_configuration_counts_where_nothing_else_fits(archive, dim, others, applies):
    store("data/train", archive, dim)
    write(others)
    expected = replace(described(use_energy=False), other_columns=dim - 13)
    assert describe_features("data/train") == (expected if applies else None)


@pytest.mark.parametrize("archive", ["mfcc/raw_mfcc_train.1.ark", "data/train/data/raw_mfcc_train.1.ark"])
@pytest.mark.parametrize("part", ["data/train/split2/1", "data/short"])
def test_kaldis_copy_follows_splits_and_subsets(archive, part):
    store("data/train", archive)
    write({"data/train/conf/mfcc.conf": "--low-freq=60", f"{part}/utt2spk": "u s\n"})
    shutil.copy("data/train/feats.scp", part)
    assert describe_features(part) == describe_features("data/train") == described(low_freq=60)


def test_a_named_configuration_must_fit():
    store("data/train", "mfcc/train.ark", 20)
    write({"wide.conf": "--num-ceps=20"})
    assert describe_features("data/train", "wide.conf") == described(num_ceps=20)
    with pytest.raises(InputError, match="gives 13 cepstra, but the features have 20"):
        describe_features("data/train", "conf/mfcc.conf")


def test_voicedness_from_before_the_record():
    store("data/train", "data/train/feats.ark", 14)
    write({"data/train/conf/mfcc.conf": ""})
    assert describe_features("data/train") == replace(described(), voicedness=True)
