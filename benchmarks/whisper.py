"""`transcribe` on an encoder's features, beside faster-whisper with the whole of the same network.

    python -m benchmarks.whisper WORK ENCODER DATA MODEL_DIR GRAPH_DIR [options of transcribe]

DATA's wav.scp names plain mono files at 16 kHz. Both sides' words, and the references, go through
Whisper's own normaliser, so that numbers and spellings cost neither.
WORK keeps the peer's model and its run on each DATA.
"""

import json
import shlex
import sys
from dataclasses import asdict
from pathlib import Path

from benchmarks.harness import COLUMNS, LOGLIN, PYTHON, Timing, cells, compare, heading, run


def peer(model: str, *paths: str) -> None:
    import soundfile
    from faster_whisper import WhisperModel

    whisper = WhisperModel(model, device="cpu", compute_type="int8", cpu_threads=1)
    for path in paths:
        samples, _ = soundfile.read(path, dtype="float32")
        segments, _ = whisper.transcribe(samples, "en", beam_size=1, temperature=0, without_timestamps=True)
        print(Path(path).stem, *(word for segment in segments for word in segment.text.split()))


def peer_timing(work: Path, snapshot: str, name: str, files: str) -> Timing:
    from ctranslate2.converters import TransformersConverter

    model, kept = work / Path(snapshot).name, work / f"{Path(snapshot).name}-{name}.json"
    if not model.exists():
        TransformersConverter(snapshot, copy_files=["tokenizer.json"]).convert(model, quantization="int8")
    if not kept.exists():
        timing = run(f"OPENBLAS_NUM_THREADS=1 {PYTHON} -m benchmarks.whisper --peer {model} {files}")
        kept.write_text(json.dumps(asdict(timing)))
    return Timing(**json.loads(kept.read_text()))


def table(text: str) -> dict[str, str]:
    return {key: rest for key, _, rest in (line.partition(" ") for line in text.splitlines())}


def main(work: str, encoder: str, data: str, *arguments: str) -> None:
    from huggingface_hub import snapshot_download
    from transformers import WhisperTokenizer

    from loglin.scoring.wer import score

    snapshot = snapshot_download(encoder, allow_patterns=["*.json", "*.txt", "model.safetensors"])
    paths, said = (table(Path(data, name).read_text()) for name in ("wav.scp", "text"))
    normalised = WhisperTokenizer.from_pretrained(snapshot).normalize
    references = {Path(path).stem: normalised(said[key]).split() for key, path in paths.items()}

    def wer(timing: Timing) -> str:
        heard = {key: normalised(text).split() for key, text in table(timing.stdout).items()}
        return f"{score(references, heard).total.wer:.2f}"

    files = shlex.join(paths.values())
    theirs = peer_timing(Path(work), snapshot, Path(data).name, files)
    if not arguments:
        return print(f"faster-whisper: {theirs.cpu_seconds:.1f} s, WER {wer(theirs)}")
    ours = run(f"{LOGLIN} transcribe --threads 1 {shlex.join(arguments)} {files}")
    heading(*COLUMNS)
    job = f"`transcribe`, {len(paths)} files"
    cells(*compare(job, ours, "faster-whisper", theirs, f"WER {wer(ours)}; {wer(theirs)}"))


if __name__ == "__main__":
    peer(*sys.argv[2:]) if sys.argv[1] == "--peer" else main(*sys.argv[1:])
