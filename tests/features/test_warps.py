import numpy as np
import pytest
from scipy.fft import dct

from loglin.errors import InputError
from loglin.features.mfcc_options import MfccOptions
from loglin.features.vtln import WARPS, VtlnModel
from loglin.features.warps import IRRELEVANT_OPTIONS, frequency_warp


def mfccs(config, factor):
    """Of a smooth spectrum with two formants, its frequencies multiplied by the factor."""
    edges = np.linspace(
        *np.log1p(np.array([20, config.hertz(config.high_freq)]) / 700), config.num_mel_bins + 2
    )
    place = np.log1p(np.expm1(edges[1:-1]) / factor)
    spectrum = 4 * np.exp(-(((place - 0.8) / 0.25) ** 2)) + 3 * np.exp(-(((place - 1.4) / 0.2) ** 2))
    cepstra = dct(spectrum, norm="ortho")[:13] * (1 + 11 * np.sin(np.pi * np.arange(13) / 22))
    if config.use_energy:
        cepstra[0] = 5
    elif config.htk_compat:
        cepstra[0] *= np.sqrt(2)
    return np.roll(cepstra, -1) if config.htk_compat else cepstra


@pytest.mark.parametrize("factor", [0.9, 1.1])
@pytest.mark.parametrize(
    "config",
    [
        MfccOptions(),
        MfccOptions(use_energy=False, sample_frequency=8000, high_freq=-200),
        MfccOptions(use_energy=False, htk_compat=True, num_mel_bins=40),
    ],
)
def test_a_warp_moves_the_formants(config, factor):
    plain, moved = mfccs(config, 1), mfccs(config, factor)
    error = frequency_warp(config, factor) @ plain - moved
    assert np.linalg.norm(error) < 0.15 * np.linalg.norm(plain - moved)
    np.testing.assert_allclose(frequency_warp(config, 1.0), np.eye(13), atol=1e-9)


def test_no_warp_wins_by_shrinking_the_features():
    """But for the Jacobian, features that shrink would be the likelier."""
    standard_normal = VtlnModel(np.float32([[0, 0, 0, -0.5, -0.5]]))
    speech = np.random.default_rng(0).normal(size=(500, 2)) * np.full((len(WARPS), 1, 2), [1, 0.3])
    speech[5, :, 1] /= 0.3
    assert standard_normal.warp(speech.astype("f4")) == WARPS[5]


def test_reading_a_configuration(tmp_path):
    path = tmp_path / "mfcc.conf"
    path.write_text("--use-energy=false  # only\n--subtract-mean\n--sample-frequency=8000\n")
    assert MfccOptions.read(path, IRRELEVANT_OPTIONS) == MfccOptions(sample_frequency=8000, use_energy=False)
    path.write_text("--num-ceps=40\n")
    with pytest.raises(InputError, match="--num-ceps must be at most"):
        MfccOptions.read(path, IRRELEVANT_OPTIONS)
