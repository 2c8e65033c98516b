"""The imports that the manual of 0.1.0 showed, which programs may therefore use."""

import pkgutil

import pytest

SHOWN = """
    acoustic.estimator.LogLinearClassifier acoustic.model.AcousticModel acoustic.options.FitOptions
    acoustic.options.TrainOptions acoustic.training.Sources acoustic.training.train decode.align.Aligner
    decode.corpus.decode_directory decode.decoder.Decoder decode.decoder.SearchOptions decode.graph.Graph
    errors.LoglinError kaldi.alignment.read_alignments kaldi.data.DataDir kaldi.matrix.matrix_writer
    kaldi.matrix.read_matrices kaldi.symbols.read_symbols kaldi.transitions.read_transition_model
    lattice.archive.read_lattices lattice.archive.write_lattices lattice.determinize.determinize
    lattice.directory.rescore_directory lattice.paths.best_path lattice.rescore.RescoreOptions
    lattice.rescore.Rescorer lattice.rescore.load_models lm.load.load_model lm.mixture.Mixture
    lm.protocol.END lm.rnnme.Rnnme lm.rnnme.options.ModelOptions lm.rnnme.options.TrainingOptions
    lm.rnnme.training.train scoring.bootstrap.paired_bootstrap scoring.bootstrap.wer_interval
    scoring.sweep.SweepOptions scoring.sweep.sweep_directory scoring.tuning.tune_and_sweep
    scoring.wer.read_speakers scoring.wer.sum_by_speaker transcribe.Recognizer transcribe.RecognizerOptions
"""


@pytest.mark.parametrize("name", SHOWN.split())
def test_a_released_name_can_be_imported(name):
    assert pkgutil.resolve_name(f"loglin.{name}") is not None
