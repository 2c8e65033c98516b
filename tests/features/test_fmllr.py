"""fMLLR against its definition, and against Kaldi."""

import numpy as np
import pytest

from loglin import kernels
from loglin.features import fmllr
from loglin.features.fmllr import SpeakerPrior, StateGaussians, speaker_differences, speech_sample
from loglin.features.transforms import transform
from loglin.kaldi.matrix import matrix_writer, read_matrices
from loglin.kaldi.transitions import read_transition_model

DIM, STATES = 7, 150
IDENTITY = np.eye(DIM, DIM + 1)


def inverse(affine):
    return np.linalg.inv(np.vstack([affine, np.eye(DIM + 1)[-1]]))[:-1]


def speaker(frames, states=STATES):
    """Gaussians, and frames that they fit under the last value."""
    random = np.random.default_rng(0)
    means, variances = 2 * random.normal(size=(states, DIM)), random.uniform(0.3, 2, (states, DIM))
    truth = IDENTITY + 0.15 * random.normal(size=IDENTITY.shape)
    labels = random.integers(states, size=frames).astype(np.int32)
    spoken = transform(random.normal(means[labels], np.sqrt(variances[labels])), inverse(truth))
    return StateGaussians(means, variances, np.arange(states) > 0), spoken.astype(np.float32), labels, truth


def test_statistics_and_transform_meet_their_definitions(variant, monkeypatch):
    for name in ("fmllr", "moments"):
        monkeypatch.setattr(fmllr, name, kernels.load(name, variant))
    gaussians, frames, labels, truth = speaker(20_000)
    found = gaussians.statistics(frames, labels)
    extended, labels = np.column_stack([frames, np.ones(len(frames))])[labels > 0], labels[labels > 0]
    means, precisions = gaussians.means[labels], 1 / gaussians.variances[labels]
    assert found.frames == len(labels)
    np.testing.assert_allclose(found.products, (means * precisions).T @ extended, atol=0.01)
    squares = np.einsum("ti,tj,tk->ijk", precisions, extended, extended)
    np.testing.assert_allclose(found.squares, squares, atol=0.05)

    best = found.best_transform(IDENTITY)
    gradient = ((means - extended @ best.T) * precisions).T @ extended / len(labels)
    gradient[:, :-1] += np.linalg.inv(best[:, :-1]).T
    assert np.abs(gradient).max() < 1e-5
    np.testing.assert_allclose(best, truth, atol=0.03)


@pytest.mark.parametrize("passes", [1, fmllr.PASSES])
def test_the_transform_is_that_of_gmm_est_fmllr(kaldi, demo, tmp_path, passes):
    model = demo / "exp/tri2b/final.mdl"
    transitions = read_transition_model(model)
    gaussians, frames, labels, _ = speaker(3000, transitions.num_pdfs)

    def numbers(values):
        return f"[ {' '.join(map(str, values))} ]"

    mixtures = "".join(
        f"<DiagGMM> <WEIGHTS> [ 1 ] <MEANS_INVVARS> {numbers(mean / variance)}\n"
        f"<INV_VARS> {numbers(1 / variance)}\n</DiagGMM>\n"
        for mean, variance in zip(gaussians.means, gaussians.variances, strict=True)
    )
    hmms = kaldi(f"copy-transition-model --binary=false {model} -")
    (tmp_path / "mdl").write_text(f"{hmms}<DIMENSION> {DIM} <NUMPDFS> {transitions.num_pdfs}\n{mixtures}")
    ids = {pdf: number for number, pdf in enumerate(transitions.pdf.tolist())}
    (tmp_path / "post").write_text(f"a {' '.join(f'[ {ids[pdf]} {int(pdf > 0)} ]' for pdf in labels)}\n")
    with matrix_writer(tmp_path / "feats") as write:
        write("a", frames)
    kaldi(f"gmm-est-fmllr --fmllr-num-iters={passes} mdl ark:feats ark:post ark:trans", cwd=tmp_path)
    [(_, expected)] = read_matrices(f"ark:{tmp_path}/trans")
    found = gaussians.statistics(frames, labels).best_transform(IDENTITY, passes)
    assert np.abs(expected - IDENTITY).max() > 0.1
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_a_transform_goes_from_the_average_speakers_to_its_own_as_speech_grows():
    gaussians, frames, labels, truth = speaker(30_000)
    pooled = gaussians.statistics(transform(frames, truth).astype(np.float32), labels)
    average = SpeakerPrior.estimate(pooled, IDENTITY)
    np.testing.assert_allclose(average.transform, IDENTITY, atol=0.03)
    found = [average.adapted(gaussians.statistics(frames[:n], labels[:n])) for n in (0, 3, 500, 30_000)]
    np.testing.assert_allclose(found[0], average.transform, atol=1e-6)
    np.testing.assert_allclose(found[1], average.transform, atol=0.05)
    errors = [np.linalg.norm(each - truth) for each in found[1:]]
    assert errors[0] > 1.5 * errors[1] > 5 * errors[2]


def test_a_few_frames_suffice_for_a_speaker_who_is_like_the_training_speakers():
    gaussians, frames, labels, truth = speaker(30_000)
    pooled = gaussians.statistics(transform(frames, truth).astype(np.float32), labels)
    others = [IDENTITY + share * (truth - IDENTITY) for share in np.linspace(-1.5, 1.5, 300)]
    few = gaussians.statistics(frames[:30], labels[:30])
    ignorant, informed = (
        SpeakerPrior.estimate(pooled, IDENTITY, known).adapted(few) for known in ([], others)
    )
    assert np.linalg.norm(informed - truth) < 0.2 * np.linalg.norm(ignorant - truth)


def test_simulated_speakers_lie_between_real_ones():
    shifted = [IDENTITY + np.eye(DIM + 1)[-1] * shift for shift in (0, 2)]
    maps = np.array(list(speaker_differences(shifted, seed=0)))
    np.testing.assert_allclose(maps[:, :, :-1] - np.eye(DIM), 0, atol=1e-6)
    shifts = maps[:, 0, -1]
    assert shifts.min() < 0 < shifts.max()
    assert 0.8 <= np.abs(shifts).min() < np.abs(shifts).max() <= 1.2


def test_a_sample_of_speech_is_bounded_and_spread_over_all_of_it():
    speech = np.arange(100_000, dtype=np.float32)[:, None]
    utterances = np.split(speech, [0, 10, 30_000])
    np.testing.assert_array_equal(np.concatenate(speech_sample(utterances, 100_000)), speech)
    sample = np.concatenate(speech_sample(utterances, 10_000))
    assert 5000 <= len(sample) <= 10_000
    assert np.histogram(sample, 4, (0, 100_000))[0].all()
