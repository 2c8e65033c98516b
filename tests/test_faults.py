"""Each writing command is stopped at seeded random points, and run on a full disk, over an earlier output."""

import errno
import fcntl
import gzip
import multiprocessing
import os
import random
import resource
import shutil
import signal
import sys
import threading
from functools import partial
from pathlib import Path

import pytest

from loglin.acoustic.model import AcousticModel
from loglin.cli import main
from loglin.decode import resume
from loglin.decode.decoder import Decoder
from loglin.errors import InputError
from loglin.features.pipeline import FeaturePipeline
from loglin.io.files import atomic_file, atomic_files, open_binary

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")

STOPS = int(os.environ.get("LOGLIN_TEST_STOPS", 2))  # for each command; a large number tries every point
DECODE = "decode model exp/tri2b/graph {} out --beam 8 --lattice-beam 3 --threads 1"
RESCORE = "--words data/lang/words.txt --old-lm data/lang_test/G.fst --lm small.bin --threads 1"
# The file without which nothing reads the output; a command; its input in the earlier run, and in this one.
COMMANDS = {
    "decode": ("lat.1.gz", DECODE, "one", "few"),
    "align": ("ali.1.gz", "am align model data/lang {} out --threads 1", "one", "few"),
    "forward": ("ll.scp", "am forward model {} ark,scp:out/ll.ark,out/ll.scp --threads 1", "one", "few"),
    "export": ("final.raw", "am export {} --output out/final.raw", "model", "model"),
    "rescore": ("lat.1.gz", f"lattice rescore {{}} out {RESCORE}", "jobs3", "jobs2"),
    "copy": ("lat.gz", "lattice copy ark:{}/lat.1.gz ark:out/lat.gz", "jobs3", "jobs2"),
    "score": (
        "scoring_kaldi/best_wer",
        "score {} exp/tri2b/graph out --min-lmwt 8 --max-lmwt 8 --threads 1",
        "one",
        "few",
    ),
    "features": ("feats.scp", "features {} out --threads 1", "audio1", "audio2"),
    "compile": (
        "lm.bin",
        "ngram compile {} --output out/lm.bin --threads 1",
        "lm/first_pass.arpa.gz",
        "small.arpa",
    ),
}


@pytest.fixture(scope="module")
def egs(demo, loglin, tmp_path_factory):
    egs = shutil.copytree(demo, tmp_path_factory.mktemp("faults") / "egs")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(egs)
        for name in ("final.mdl", "tree", "final.mat", "splice_opts"):
            shutil.copy(f"exp/tri2b_ali/{name}", "exp/tri2b_ali_dev")
        loglin("am", "train", "data/dev", "exp/tri2b_ali_dev", "model", "--sweeps", 0.05, "--threads", 1)
        for name in ("small.arpa", "small.bin"):
            loglin("ngram", "train", "lm/dev.txt", "--order", 2, "--output", name, "--threads", 1)
        for name, lines in {"one": slice(2, 3), "few": slice(3)}.items():
            data = shutil.copytree("data/dev", Path(name))
            for table in (data / "feats.scp", data / "text"):
                table.write_text("".join(table.read_text().splitlines(keepends=True)[lines]))
        for count, source in ((2, "few"), (3, "one")):
            loglin(*DECODE.format(source).split())
            Path("out").rename(jobs := Path(f"jobs{count}"))
            (jobs / "num_jobs").write_text(f"{count}\n")
            for job in range(2, count + 1):
                shutil.copy(jobs / "lat.1.gz", jobs / f"lat.{job}.gz")
        for number, recording in enumerate(sorted(Path("samples").glob("*.flac")), 1):
            Path(f"audio{number}").mkdir()
            Path(f"audio{number}/wav.scp").write_text(f"{recording.stem} {recording}\n")
    return egs


@pytest.fixture
def out(egs, monkeypatch):
    monkeypatch.chdir(egs)
    for name in ("out", "earlier"):
        shutil.rmtree(name, ignore_errors=True)
    return egs / "out"


def contents(directory, hidden=False):
    files = (path.relative_to(directory) for path in directory.rglob("*") if path.is_file())
    return {str(name): (directory / name).read_bytes() for name in files if hidden or str(name)[0] != "."}


def forked(line, prepare):
    """Runs the command in a copy of this process, which has nothing left to import. Returns its status."""

    def run():
        sys.argv = ["loglin", "-q", *line.split()]
        prepare()
        main()

    process = multiprocessing.get_context("fork").Process(target=run)
    process.start()
    process.join()
    return process.exitcode


def stop_at(point, number, steps):
    """Counts the changes to `out`, and sends this process a signal just before one of them."""

    def watch(event, arguments):
        changes = event in ("open", "os.rename", "os.remove", "os.mkdir") and "out/" in str(arguments[0])
        if changes and threading.current_thread() is threading.main_thread():
            steps.value += 1
            if steps.value == point:
                signal.raise_signal(number)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.addaudithook(watch)


@pytest.mark.parametrize("name", COMMANDS)
def test_a_stopped_command_leaves_the_old_output_or_the_new_or_plainly_neither(out, loglin, capfd, name):
    key, command, earlier, present = COMMANDS[name]
    if name == "features":
        pytest.importorskip("soundfile")
    if name == "score":
        shutil.copytree("jobs2", out, ignore=shutil.ignore_patterns("lat.2.gz", "num_jobs"))
    loglin(*command.format(earlier).split())
    old, line = contents(shutil.copytree(out, Path("earlier"))), command.format(present)
    steps = multiprocessing.get_context("fork").RawValue("i")
    assert forked(line, lambda: stop_at(0, 0, steps)) == 0
    new, points, chance = contents(out), range(1, steps.value + 1), random.Random(name)

    def from_the_earlier_output(prepare):
        shutil.rmtree(out)
        shutil.copytree("earlier", out)
        steps.value = 0
        assert forked(line, prepare)
        return contents(out)

    for point in chance.sample(points, min(STOPS, len(points))):
        number = chance.choice([signal.SIGTERM, signal.SIGINT])
        left = from_the_earlier_output(partial(stop_at, point, number, steps))
        assert left in (old, new) or (name == "forward" and key not in left)  # an archive may lose its script
        left = from_the_earlier_output(partial(stop_at, point, signal.SIGKILL, steps))
        assert left in (old, new) or key not in left
        assert all(data in (old.get(file), new.get(file)) for file, data in left.items())
        loglin(*line.split())
        assert contents(out, hidden=True) == new

    room = max(len(data) for file, data in new.items() if name != "score" or file != "lat.1.gz") - 1
    errors = multiprocessing.get_context("fork").Pipe()

    def fill_the_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
        sys.stderr = open(errors[1].fileno(), "w", closefd=False)  # noqa: SIM115

    from_the_earlier_output(fill_the_disk)
    assert contents(out, hidden=True) == old
    said = os.read(errors[0].fileno(), 10_000).decode().splitlines()[-1]
    assert said.removeprefix("Error: ").removesuffix(": File too large").replace(f"{out.parent}/", "") in {
        f"out/{file}" for file in new
    }


def test_scores_go_with_their_lattices(out, loglin):
    score = COMMANDS["score"][1].format("few").split()
    loglin(*DECODE.format("few").split())
    loglin(*score)
    loglin(*COMMANDS["rescore"][1].format("jobs2").split(), "--overwrite")
    assert not [*out.glob("wer_*"), *out.glob("*/best_wer")]
    assert "not been scored" in loglin(*score, "--tuned-on", out, fails=True)


def test_a_model_that_was_half_saved_does_not_load_and_can_be_saved_again(out, monkeypatch):
    (model := AcousticModel.load("model")).save(out)
    whole, replace = contents(out), Path.replace
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Path, "replace", lambda old, new: 1 / 0 if new.name == "tree" else replace(old, new))
        model.save(out)
    with pytest.raises(InputError, match="holds no final"):
        AcousticModel.load(out)
    model.save(out)
    assert contents(out, hidden=True) == whole


@pytest.mark.parametrize(
    ("again", "decoded", "said"),
    [(DECODE, 1, ""), (DECODE + " --beam 9 --restart-if-changed", 3, "`beam` was 8.0 and is 9.0")],
    ids=["the same command", "other options"],
)
def test_decoding_goes_on_where_it_was_killed(out, loglin, monkeypatch, caplog, again, decoded, said):
    summary, whole = loglin(*again.format("few").split()), gzip.decompress((out / "lat.1.gz").read_bytes())
    shutil.rmtree(out)
    finish, keys = Decoder.finish, []

    def counted(decoder, key):
        keys.append(key)
        if len(keys) == 3 and multiprocessing.parent_process():
            os.kill(os.getpid(), signal.SIGKILL)
        return finish(decoder, key)

    monkeypatch.setattr(Decoder, "finish", counted)
    assert forked(DECODE.format("few"), lambda: setattr(resume, "MINUTES", 0)) == -signal.SIGKILL
    assert not contents(out)
    assert loglin(*again.format("few").split()) == summary
    assert len(keys) == decoded
    assert said in caplog.text
    assert gzip.decompress((out / "lat.1.gz").read_bytes()) == whole
    assert sorted(os.listdir(out)) == ["lat.1.gz", "loglin.json", "num_jobs"]


@pytest.fixture
def unfinished(out, loglin, monkeypatch):
    """What a decoding of `one` has set aside."""
    with monkeypatch.context() as patch:
        patch.setattr(resume, "MINUTES", 0)
        patch.setattr(resume.DecodingCheckpoint, "remove", lambda _: None)
        loglin(*DECODE.format("one").split())
    return out / resume.DIRECTORY


def test_decoding_refuses_to_discard_another_run(out, unfinished, loglin):
    before, other = contents(out, hidden=True), DECODE.format("few").split()
    message = loglin(*other, "--beam", 9, fails=True)
    assert "differs: --beam was 8.0 and is 9.0; the data has changed." in message
    assert contents(out, hidden=True) == before
    loglin(*other, "--restart-if-changed")
    assert (out / "lat.1.gz").read_bytes() == Path("jobs2/lat.1.gz").read_bytes()


def test_decoding_resumes_on_a_cpu_that_rounds_otherwise(unfinished, loglin, monkeypatch):
    project = FeaturePipeline.project
    monkeypatch.setattr(FeaturePipeline, "project", lambda *arguments: project(*arguments) * 1.000001)
    monkeypatch.setattr(Decoder, "finish", None)
    loglin(*DECODE.format("one").split())


@pytest.mark.parametrize("name", ["0.gz", "state"])
def test_decoding_does_not_go_on_from_a_damaged_file(unfinished, loglin, name):
    os.truncate(unfinished / name, 100)
    message = loglin(*DECODE.format("one").split(), fails=True)
    assert f"{name}: is damaged" in message and "Remove out/.decoding to start afresh" in message


@pytest.mark.parametrize("writer", [atomic_file, atomic_files])
def test_a_second_run_is_refused(tmp_path, writer):
    with writer(tmp_path / "out"), pytest.raises(InputError, match="out: another run is writing"):
        writer(tmp_path / "out").__enter__()
    assert [path.name for path in tmp_path.rglob("*")] == ["out"]


def test_without_locks_two_runs_still_do_not_mix(tmp_path, monkeypatch):
    def unsupported(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(fcntl, "flock", unsupported)
    with atomic_file(tmp_path / "out") as first:
        first.write(b"the first")
        with atomic_file(tmp_path / "out") as second:
            second.write(b"the second run")
    assert contents(tmp_path, hidden=True) == {"out": b"the first"}


def test_data_is_on_the_disk_before_its_name(tmp_path, monkeypatch):
    synced, replace = set(), Path.replace

    def checked(scratch, path):
        assert scratch.stat().st_ino in synced
        synced.discard(tmp_path.stat().st_ino)
        replace(scratch, path)

    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.add(os.fstat(descriptor).st_ino))
    monkeypatch.setattr(Path, "replace", checked)
    with atomic_file(tmp_path / "alone"):
        pass
    assert tmp_path.stat().st_ino in synced
    with atomic_files(tmp_path, "a") as scratch:
        for name in "ab":
            (scratch / name).touch()
    assert tmp_path.stat().st_ino in synced


def test_a_damaged_zstandard_file_is_named(tmp_path):
    (tmp_path / "text").write_bytes(b"\x28\xb5\x2f\xfdjunk junk")
    with pytest.raises(InputError, match="text: is damaged"), open_binary(tmp_path / "text") as file:
        file.read()
