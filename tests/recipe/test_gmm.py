"""recipes/steps/gmm.sh under Kaldi's own scripts, up to the lang directories."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile

RECIPES = Path(__file__).parents[2] / "recipes"
GMM = RECIPES / "steps/gmm.sh"


def run(script, *arguments):
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    return subprocess.run(
        [script, *arguments], env=os.environ | {"PATH": path}, capture_output=True, text=True
    )


def stages(last, *options):
    return run(GMM, "--sets", "", "--nj", "1", "--stop-stage", str(last), *options, ".")


def add(*keys, tables=("wav.scp", "text", "utt2spk")):
    for key in keys:
        line = {"wav.scp": "noise.wav", "text": "BELL RINGS CAFÉ", "utt2spk": key[0]}
        for name in tables:
            with open(f"data/train/{name}", "a", newline="\r\n") as file:
                print(key, line[name], file=file)


def keys(name):
    return [line.split()[0] for line in Path("data/train", name).read_text().splitlines()]


@pytest.fixture
def egs(kaldi_scripts, tmp_path, monkeypatch):
    if not shutil.which("gmm-est"):
        pytest.skip("needs Kaldi's programs")
    monkeypatch.chdir(tmp_path)
    Path("data/train").mkdir(parents=True)
    Path("lexicon.txt").write_text("BELL\tB EH L\r\nRINGS R IH NG Z\r\n")
    soundfile.write("noise.wav", np.random.default_rng(0).normal(size=8000) / 10, 8000)
    add("b-1", "a-1")


def test_help_needs_no_kaldi(monkeypatch):
    monkeypatch.delenv("KALDI_ROOT", raising=False)
    assert "--stop-stage" in run(GMM, "--help").stdout


def test_telephone_speech_gets_features_and_a_grammar(egs):
    done = stages(2)
    assert done.returncode == 0, done.stdout + done.stderr
    assert Path("data/train/utt2num_frames").read_text().split() == ["a-1", "98", "b-1", "98"]
    assert "--sample-frequency=8000" in Path("conf/mfcc.conf").read_text()
    assert Path("data/lang_test/G.fst").exists()


def test_no_line_of_a_table_is_lost(egs):
    stages(1)
    add("a-2")
    assert stages(1).returncode == 0 and keys("feats.scp") == ["a-1", "a-2", "b-1"]
    add("c-1", tables=["text"])
    assert "disagree" in stages(1).stderr and keys("text") == ["a-1", "a-2", "b-1", "c-1"]


def test_the_users_own_dictionary_stays(egs):
    (own := Path("data/local/dict")).mkdir(parents=True)
    shutil.copy("lexicon.txt", own)
    assert "did not make it" in stages(2).stderr
    Path("lexicon.txt").unlink()
    Path("lexicon.txt").symlink_to(own / "lexicon.txt")
    assert "copy it" in stages(2, "--overwrite", "true").stderr
    assert os.listdir(own) == ["lexicon.txt"] and "BELL" in Path("lexicon.txt").read_text()


def write(path, text):
    """As Windows saves it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")


def test_speechocean_is_split_by_speaker(egs):
    corpus, names = Path("corpus"), [f"s{number}" for number in range(8)]
    write(corpus / "resource/lexicon.txt", "BELL\tB EH1 L\nTHE\tDH AH0\n")
    for part in ("train", "test"):
        write(corpus / part / "spk2utt", "".join(f"{name} {name}a\n" for name in names))
        write(corpus / part / "text", "".join(f"{name}a\tTHE BELL\n" for name in names))
        write(corpus / part / "wav.scp", "".join(f"{name}a\tWAVE/{name}.WAV\n" for name in names))
    done = run(RECIPES / "speechocean762/prepare.sh", corpus, "made", "--stop-stage", "0")
    assert "8 of the 8 prompts of test" in done.stdout
    assert Path("made/data/dev/text").read_text() == "s7a THE BELL\n"
    assert Path("made/lexicon.txt").read_text() == "BELL B EH L\nTHE DH AH\n"


def test_librispeech_keeps_its_inputs_and_quotes_its_audio(egs):
    script, audio = RECIPES / "librispeech/prepare.sh", Path("the reader's audio")
    speakers = re.findall(
        r"[\" ](\d+)(?=[:\" ])", " ".join(re.findall(r"_speakers=(.*)", script.read_text()))
    )
    for part, speaker in [("train-clean-5", "19"), *(("test-clean", each) for each in speakers)]:
        (chapter := audio / part / speaker / "1").mkdir(parents=True)
        (chapter / "1.trans.txt").write_text(f"{speaker}-1-0000 THE\n")
    write(Path("lexicon.txt"), "BELL  B EH1 L\nRARE  R EH1 R\nTHE  DH AH0\n")
    write(Path("books"), "BELL RARE BELL\n")
    assert "keep the input elsewhere" in run(script, audio, "lexicon.txt", "books", ".").stderr
    assert run(script, audio, "lexicon.txt", "books", "made", "--stop-stage", "0").returncode == 0
    assert Path("made/lexicon.txt").read_text() == "BELL B EH L\nTHE DH AH\n"
    first = shlex.split(Path("made/data/train/wav.scp").read_text().splitlines()[0])
    assert first[3:] == [str(audio.resolve() / "train-clean-5/19/1/19-1-0000.flac"), "|"]
