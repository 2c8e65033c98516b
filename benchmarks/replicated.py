"""A synthetic corpus of any size: libri's training set again and again with noise, and its states split."""

import shutil
from itertools import count
from pathlib import Path

import numpy as np

from loglin.kaldi.alignment import alignment_writer, read_alignments
from loglin.kaldi.data import DataDir, job_files
from loglin.kaldi.matrix import matrix_writer
from loglin.kaldi.transitions import TransitionModel, read_transition_model

DATA, ALI = Path("data/train"), Path("exp/tri2b_ali")
NOISE = 0.1  # of each cepstrum's deviation


def split_model(model: TransitionModel, states: int) -> tuple[str, int]:
    """The text of a model with several copies of each transition-state, and their number."""
    copies = -(-states // model.num_pdfs)
    triples = [
        f"{phone} {state} {new if (new := pdf + copy * model.num_pdfs) < states else pdf}"
        for copy in range(copies)
        for phone, state, pdf, _ in model.tuples.tolist()
    ]
    log_probs = " ".join(map(str, np.tile(model.log_prob[1:], copies)))
    parts = [
        f"<TransitionModel>\n{Path('data/lang/topo').read_text()}<Triples> {len(triples)}",
        *triples,
        f"</Triples>\n<LogProbs> [ 0 {log_probs} ]\n</LogProbs> </TransitionModel>\n",
    ]
    return "\n".join(parts), copies


def replicate(target: Path, frames: int, states: int) -> None:
    """Writes target/data and target/ali, from libri's directory. Each speaker has one copy of the states."""
    data, ali = target / "data", target / "ali"
    shutil.copytree("conf", data / "conf", copy_function=shutil.copyfile)
    (data / "conf").chmod(0o755)
    ali.mkdir()
    for name in ("cmvn_opts", "splice_opts", "final.mat"):
        shutil.copyfile(ALI / name, ali / name)
    model, random = read_transition_model(ALI / "final.mdl"), np.random.default_rng(0)
    text, copies = split_model(model, states)
    (ali / "final.mdl").write_text(text)
    alignments = {key: ids for path in job_files(ALI, "ali", ".gz") for key, ids in read_alignments(path)}
    source = DataDir(DATA, only=alignments)
    statistics = dict(line.split() for line in (DATA / "cmvn.scp").read_text().splitlines())
    copy_of = {speaker: number % copies for number, speaker in enumerate(statistics)}
    speakers, cmvn = [], []
    with matrix_writer(f"ark,scp:{target}/feats.ark,{data}/feats.scp") as write_features:
        for job in count(1):
            cmvn += [f"{job:03}-{speaker} {place}\n" for speaker, place in statistics.items()]
            with alignment_writer(ali / f"ali.{job}.gz") as write_alignment:
                for key, features in source.features():
                    if frames <= 0:
                        break
                    name, speaker = f"{job:03}-{key}", source.speaker(key)
                    noise = random.standard_normal(features.shape, np.float32) * features.std(axis=0)
                    write_features(name, features + NOISE * noise)
                    write_alignment(name, alignments[key] + copy_of[speaker] * model.num_ids)
                    speakers.append(f"{name} {job:03}-{speaker}\n")
                    frames -= len(features)
            if frames <= 0:
                break
    (data / "utt2spk").write_text("".join(speakers))
    (data / "cmvn.scp").write_text("".join(cmvn))
