import contextlib
import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from loglin.decode.graph import Graph
from loglin.errors import LoglinError
from loglin.features.audio import resample
from loglin.features.vtln import VtlnModel
from loglin.kaldi.data import maybe_gzipped
from loglin.kaldi.fst import read_fst
from loglin.kaldi.lang import read_words
from loglin.kaldi.transitions import read_transition_model
from loglin.lattice.rescore import Rescorer, load_models
from loglin.scoring.wer import count_errors, read_transcripts
from loglin.transcribe import Recognizer, RecognizerOptions
from loglin.transcribe.graph_check import check_old_model
from loglin.transcribe.silence import Sound

soundfile = pytest.importorskip("soundfile")
pytest.importorskip("kaldi_native_fbank")


@pytest.fixture(scope="module")
def sample(demo):
    return demo / "samples/test01-00.flac"


@pytest.fixture(scope="module")
def speech(sample):
    return soundfile.read(sample, dtype="float32")[0]


@pytest.fixture(scope="module")
def clean(recognizer, sample):
    return recognizer.transcribe(sample)


def errors(first, second):
    return count_errors(first.split(), second.split()).errors


def test_the_words_are_mostly_those_spoken(clean, demo, sample):
    spoken = read_transcripts(demo / "data/test/text")[sample.stem]
    assert errors(" ".join(spoken), clean.text) <= len(spoken) // 2
    times = [time for word in clean.words for time in (word.start, word.end)]
    assert times == sorted(times) and times[0] >= 0 and times[-1] <= clean.seconds


def test_the_three_outputs_agree(loglin, system, sample, clean):
    assert loglin("transcribe", *system, sample) == f"{sample.stem} {clean.text}\n"
    result = json.loads(loglin("transcribe", *system, sample, "--json"))
    rows = [line.split() for line in loglin("transcribe", *system, sample, "--ctm").splitlines()]
    assert result["text"] == clean.text
    assert [(word["word"], word["start"]) for word in result["words"]] == [
        (row[4], float(row[2])) for row in rows
    ]


@pytest.mark.parametrize(("subtype", "channels"), [("PCM_24", 1), ("PCM_16", 2), ("FLOAT", 3)])
def test_other_encodings_change_nothing(recognizer, speech, clean, tmp_path, subtype, channels):
    soundfile.write(tmp_path / "a |", np.tile(speech[:, None], channels), 16000, subtype, format="WAV")
    assert recognizer.transcribe(tmp_path / "a |").text == clean.text


def test_arrays(recognizer, speech, clean):
    assert recognizer.transcribe_samples(speech, 16000) == clean
    assert recognizer.transcribe_samples((speech * 32768).astype(np.int16), 16000) == clean
    assert errors(recognizer.transcribe_samples(resample(speech, 16000, 44100), 44100).text, clean.text) <= 1


def test_the_penalty_counts_with_and_without_times(system, sample, clean):
    timed, plain = (
        Recognizer(*system, RecognizerOptions(penalty=-50, times=times)).transcribe(sample).text
        for times in (True, False)
    )
    assert timed == plain and len(timed.split()) > len(clean.words)


def test_files_of_the_same_speaker_share_their_statistics(recognizer, sample, speech, clean, tmp_path):
    """Alone, a file's loudness is normalised away. Beside a louder one it is not."""
    soundfile.write(loud := tmp_path / "loud.wav", 8 * speech, 16000, "FLOAT")
    assert next(recognizer.transcribe_all([sample, loud], same_speaker=True)).words != clean.words


def test_one_channel_of_two(system, speech, clean):
    stereo = np.c_[speech[::-1], speech]
    assert Recognizer(*system, RecognizerOptions(channel=1)).transcribe_samples(stereo, 16000) == clean


@pytest.mark.parametrize(
    "samples",
    [
        np.zeros(0),
        np.ones(80) / 2,
        np.zeros(48000),
        np.random.default_rng(0).normal(0, 0.01, 48000),
        np.sin(np.arange(48000) / 9),
    ],
    ids=["empty", "5 ms", "silence", "hiss", "tone"],
)
def test_no_speech_gives_no_words(recognizer, samples):
    assert recognizer.transcribe_samples(samples, 16000) == ("", [], len(samples) / 16000)


def test_long_pauses_stay_out_of_the_statistics():
    random = np.random.default_rng(0)
    pause, word = random.normal(0, 10, 80000).astype("f4"), random.normal(0, 300, 8000).astype("f4")
    kept = Sound.of(np.r_[pause, word, pause], 16000).without_long_pauses()
    np.testing.assert_array_equal(kept, np.r_[pause[-4800:], word, pause[:4800]])


def test_padding_with_zeros_only_moves_the_words(recognizer, speech, clean):
    padded = recognizer.transcribe_samples(np.pad(speech, 5 * 16000), 16000)
    assert errors(padded.text, clean.text) <= 1
    assert padded.words[-1].start == pytest.approx(clean.words[-1].start + 5, abs=0.05)


@pytest.mark.parametrize(
    ("samples", "rate", "message"),
    [
        (np.zeros(8000), 8000, "8000 Hz"),
        (np.full(8000, np.nan), 16000, "NaN"),
        (np.zeros((2, 8000)), 16000, "time, channel"),
        (np.zeros(8000, np.uint8), 16000, "int16"),
    ],
)
def test_bad_samples(recognizer, samples, rate, message):
    with pytest.raises(LoglinError, match=message):
        recognizer.transcribe_samples(samples, rate)


def test_rescoring(loglin, system, demo, sample, clean, tmp_path):
    old = demo / "data/lang_test/G.fst"
    assert Recognizer(*system, lm=[old], old_lm=old).transcribe(sample).text == clean.text
    loglin("ngram", "train", demo / "data/test/text", "--output", tmp_path / "lm.arpa")
    spoken = " ".join(read_transcripts(demo / "data/test/text")[sample.stem])
    rescored = Recognizer(*system, lm=[tmp_path / "lm.arpa"], old_lm=old).transcribe(sample)
    assert rescored.words != clean.words and errors(spoken, rescored.text) <= errors(spoken, clean.text)


def test_many_files_keep_their_order(system, demo, recognizer):
    paths = sorted((demo / "samples").iterdir()) * 2
    many = Recognizer(*system, RecognizerOptions(threads=2))
    assert list(many.transcribe_all(paths)) == list(map(recognizer.transcribe, paths))
    assert list(many.transcribe_all(paths[:1], same_speaker=True)) == [recognizer.transcribe(paths[0])]


@pytest.mark.parametrize(
    ("more", "message"),
    [
        (["--voicedness"], "--voicedness is true, not false"),
        (["--lm", "x"], "--old-lm"),
        (["--weights", "0.6,0.4"], "none is given"),
        (["gone.wav"], "gone.wav: No such file"),
    ],
)
def test_a_failure_leaves_no_output(loglin, system, sample, tmp_path, more, message):
    assert message in loglin("transcribe", *system, sample, *more, "--output", tmp_path / "out", fails=True)
    assert not list(tmp_path.iterdir())


def test_speech_in_white_noise_is_not_taken_for_silence(recognizer, demo):
    spoken = read_transcripts(demo / "data/test/text")["test00-00"]
    heard = recognizer.transcribe(demo / "samples/test00-00.flac").text
    assert errors(" ".join(spoken), heard) <= len(spoken) // 2


@pytest.mark.parametrize("slope", [0, 0.5, 1], ids=["white", "pink", "brown"])
def test_a_minute_of_noise_is_steady(slope):
    spectrum = np.fft.rfft(np.random.default_rng(0).normal(size=60 * 16000))
    noise = np.fft.irfft(spectrum / np.arange(1, len(spectrum) + 1) ** slope)
    assert Sound.of((noise * 3000 / noise.std()).astype("f4"), 16000).is_steady()


@pytest.mark.parametrize("form", ["WAV", "AIFF", "NIST"])
def test_audio_that_is_cut_short(recognizer, speech, clean, tmp_path, form):
    soundfile.write(path := tmp_path / "audio", speech, 16000, "PCM_16", format=form)
    assert recognizer.transcribe(path).text == clean.text
    path.write_bytes(path.read_bytes()[:30000])
    with pytest.raises(LoglinError, match="cut short"):
        recognizer.transcribe(path)


def test_a_pipe_is_read_once(recognizer, sample, clean, piped):
    assert list(recognizer.transcribe_all([piped(sample)], same_speaker=True)) == [clean]


def test_the_output_does_not_replace_the_audio(loglin, system, sample, tmp_path):
    audio = shutil.copy(sample, tmp_path)
    assert "an input too" in loglin("transcribe", *system, audio, "--output", audio, fails=True)


def test_the_output_replaces_only_an_earlier_one(loglin, system, demo, sample, tmp_path):
    audio, model = shutil.copy(sample, tmp_path), shutil.copytree(system[0], tmp_path / "am")
    data = shutil.copytree(demo / "data/samples", tmp_path / "data")
    for output in audio, model / "final.loglin", model / "mfcc.conf", data / "text":
        before = Path(output).read_bytes()
        assert "--overwrite" in loglin("transcribe", model, system[1], "--output", output, sample, fails=True)
        assert Path(output).read_bytes() == before
    for form in [], [], ["--ctm"], ["--json"], []:
        loglin("transcribe", *system, sample, "--output", tmp_path / "out", *form)


@pytest.mark.parametrize("more", [[], ["--same-speaker"]])
def test_a_bad_file_among_many_is_skipped(loglin, system, demo, sample, tmp_path, more):
    (cut := tmp_path / "cut.flac").write_bytes(sample.read_bytes()[:9000])
    good = [sample, demo / "samples/test00-00.flac"]
    assert loglin("transcribe", *system, cut, *good, *more) == loglin("transcribe", *system, *good, *more)
    assert "cut.flac: is damaged" in loglin("transcribe", *system, cut, sample, *more, fails=True)


@pytest.fixture(scope="module")
def voiced(loglin, system, demo, tmp_path_factory):
    """A model of the samples alone, with a front end that nothing in the working directory shows."""
    work = tmp_path_factory.mktemp("voiced")
    (work / "mine.conf").write_text("--use-energy=false --low-freq=80\n")
    with contextlib.chdir(demo):
        loglin("features", "data/samples", work / "plain")
        loglin("am", "align", system[0], "data/lang", work / "plain", work / "ali")
        loglin("features", "data/samples", work / "data", "--voicedness", "--mfcc-config", work / "mine.conf")
    for name in "final.mat", "splice_opts":
        (work / "ali" / name).unlink()
    loglin(
        "am", "train", work / "data", work / "ali", work / "am", "--sweeps", 1, "--order", 1, "--threads", 1
    )
    return work


def test_the_model_knows_its_front_end(loglin, voiced, system, sample):
    command = "transcribe", voiced / "am", system[1], sample, "--json"
    assert loglin(*command) == loglin(*command, "--voicedness", "--mfcc-config", voiced / "mine.conf")


def test_recorded_features_are_not_put_right_by_a_configuration(loglin, voiced, system, tmp_path):
    message = loglin("am", "forward", system[0], voiced / "data", f"ark:{tmp_path}/scores", fails=True)
    assert "--voicedness is true, not false" in message and "put that configuration" not in message


def test_a_contradicting_front_end_is_refused(system, tmp_path):
    (config := tmp_path / "conf").write_text("--use-energy=true")
    with pytest.raises(LoglinError, match="--use-energy is true, not false"):
        Recognizer(*system, RecognizerOptions(mfcc_config=config))
    VtlnModel(np.zeros((2, 27), "f4")).save(tmp_path / "vtln")
    with pytest.raises(LoglinError, match=r"the VTLN model is \w+, not none"):
        Recognizer(*system, RecognizerOptions(vtln_model=tmp_path / "vtln"))
    config.write_text("--use-energy=false --dither=0 --allow-upsample=true")
    assert not Recognizer(*system, RecognizerOptions(mfcc_config=config)).transcribe_samples([0.0], 8000).text


def test_a_model_with_no_record_still_takes_its_options(loglin, voiced, system, sample, tmp_path):
    model = shutil.copytree(voiced / "am", tmp_path / "am", ignore=shutil.ignore_patterns("loglin.json"))
    expected = loglin("transcribe", voiced / "am", system[1], sample)
    assert "give --voicedness" in loglin("transcribe", model, system[1], sample, fails=True)
    assert loglin("transcribe", model, system[1], sample, "--voicedness") == expected
    (model / "mfcc.conf").unlink()
    options = "--voicedness", "--mfcc-config", voiced / "mine.conf"
    assert loglin("transcribe", model, system[1], sample, *options) == expected


def test_a_graph_of_another_tree_is_refused(system, tmp_path):
    graph = shutil.copytree(system[1], tmp_path / "graph")
    (graph / "num_pdfs").write_text("7\n")
    with pytest.raises(LoglinError, match="7 pdfs"):
        Recognizer(system[0], graph)


def test_a_wrong_old_model_is_refused(loglin, system, demo, sample, tmp_path):
    grammar, new = demo / "data/lang_test/G.fst", tmp_path / "lm.arpa"
    loglin("ngram", "train", demo / "lm/train.txt.gz", "--output", new)
    swapped = "transcribe", *system, sample, "--old-lm", new, "--lm", grammar
    assert "was not made with --old-lm" in loglin(*swapped, fails=True)
    loglin(*swapped, "--no-check-old-lm")
    loglin("transcribe", *system, sample, "--old-lm", demo / "lm/first_pass.arpa.gz", "--lm", new)


@pytest.mark.parametrize("word_costs", [0, 3], ids=["plain", "lexicon costs"])
@pytest.mark.parametrize("corpus", ["demo", "an4", "libri"])
def test_the_right_old_model_passes(request, loglin, demo, tmp_path, corpus, word_costs):
    """Pronunciation and silence probabilities give each word a cost that no language model explains."""
    egs = demo if corpus == "demo" else request.getfixturevalue("shared") / "corpora" / corpus
    directory, grammar = egs / "exp/tri2b/graph", next(egs.glob("data/lang*/G.fst"))
    symbols, fst = read_words(directory), read_fst(maybe_gzipped(directory / "HCLG.fst"))
    costs, arcs = np.random.default_rng(0).uniform(0, word_costs, len(symbols)), fst.arcs.copy()
    arcs["weight"] += costs[arcs["olabel"]] * (arcs["olabel"] > 0)
    graph = Graph(replace(fst, arcs=arcs), read_transition_model(next(egs.glob("exp/tri2b*/final.mdl"))))
    sentences = (" ".join(words) for words in read_transcripts(egs / "data/train/text").values())
    (text := tmp_path / "text").write_text("\n".join(sentences))
    loglin("ngram", "train", text, "--order", 3, "--output", new := tmp_path / "lm.arpa")
    check_old_model(graph, Rescorer(symbols.words, *load_models(symbols, grammar, [new])).replacement)
    with pytest.raises(LoglinError, match="not made with `old_lm`"):
        check_old_model(graph, Rescorer(symbols.words, *load_models(symbols, new, [grammar])).replacement)


def test_a_boosted_word_is_heard_and_a_penalised_one_is_not(system, sample, clean, tmp_path):
    word = clean.text.split()[1]
    for weight in 20, -50:
        (tmp_path / "boost").write_text(f"{word} :{weight}\n")
        options = RecognizerOptions(boost=tmp_path / "boost", beam=20, lattice_beam=15)
        assert (word in Recognizer(*system, options).transcribe(sample).text.split()) == (weight > 0)
