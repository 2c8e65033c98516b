"""The hidden layers of a frozen pretrained speech encoder, as features. Transformers runs the network."""

import hashlib
import json
import logging
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from loglin.errors import InputError, LoglinError
from loglin.features.audio import FULL_SCALE
from loglin.features.description import EncoderDescription
from loglin.features.encoder_int8 import quantise
from loglin.runtime.arrays import Floats
from loglin.runtime.extras import extra

MODEL_CLASSES = {
    "whisper": "WhisperModel",
    "wav2vec2": "Wav2Vec2Model",
    "hubert": "HubertModel",
    "wavlm": "WavLMModel",
}
WEIGHTS, INDEX, SHARDS = "model.safetensors", "model.safetensors.index.json", "model-*-of-*.safetensors"
CONFIG_FILES = ("config.json", "preprocessor_config.json")
SAMPLE_RATE = 16000
# In samples. Frame j is centred where Kaldi's frame 2j is, and there are half as many.
FRAME_LENGTH, FRAME_SHIFT = 400, 320
# In frames. Attention costs the square of a window's length.
WINDOW, OVERLAP = 1000, 150
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*(@[\w./-]+)?")
log = logging.getLogger(__name__)


class Encoder:
    """A frozen pretrained speech encoder: Whisper's, or one of the wav2vec 2.0 family.

    Threads may share one. It holds PyTorch to one thread of its own, in the whole process.

    Parameters
    ----------
    name : str
        A folder, or a Hugging Face name that may end in `@revision`.
    layers : sequence of int
        The layers whose outputs are joined, counted from 1. By default Whisper's last, and for the others
        the one three quarters of the way up.
    download : bool
        Whether to fetch a name that is not in Hugging Face's cache.
    int8 : bool
        Whether to allow 8-bit products, where they are faster and accurate.
    expected : EncoderDescription, optional
        A model's encoder. Other weights or settings are refused before they are loaded.
    """

    def __init__(
        self,
        name: str,
        layers: Sequence[int] = (),
        download: bool = True,
        int8: bool = True,
        expected: EncoderDescription | None = None,
    ) -> None:
        folder, revision = _locate(name, download)
        with _reported(name, "cannot be loaded"):
            checksums = _checksums(folder, name)
        if expected and checksums != (expected.checksum, expected.settings):
            raise InputError(name, f"has other weights or settings; the model was trained on {expected}")
        with extra("encoder"):
            import torch
        torch.set_num_threads(1)
        with _reported(name, "cannot be loaded"):
            self._network, self._preprocess, chosen = _load(folder, name, layers)
        name = name.partition("@")[0] if revision else str(folder)
        dim = self._network.config.hidden_size * len(chosen)
        self.description = EncoderDescription(name, revision, *checksums, chosen, dim)
        if int8:
            quantise(self._network, self._encode)

    def __call__(self, samples: Floats) -> Floats:
        """[frames, dim], from samples at 16 kHz on the scale of 16-bit integers."""
        frames = max((len(samples) - FRAME_LENGTH) // FRAME_SHIFT + 1, 0)
        features = np.zeros((frames, self.description.dim), np.float32)
        fade = np.linspace(0, 1, OVERLAP + 2, dtype=np.float32)[1:-1, None]
        for first, stop in windows(frames):
            part = self._encode(samples[first * FRAME_SHIFT : (stop - 1) * FRAME_SHIFT + FRAME_LENGTH])
            part = part[: stop - first]
            if first:
                part[:OVERLAP] *= fade
            if stop < frames:
                part[-OVERLAP:] *= fade[::-1]
            features[first:stop] += part
        return features

    def _encode(self, samples: Floats) -> Floats:
        import torch

        whisper = self._network.config.model_type == "whisper"
        with torch.inference_mode():
            states = (self._whisper_states if whisper else self._wav2vec_states)(samples / FULL_SCALE)
            chosen = (states[layer][0] for layer in self.description.layers)
            normalised = [torch.nn.functional.layer_norm(state, state.shape[1:]) for state in chosen]
            return np.asarray(torch.cat(normalised, dim=1))

    def _inputs(self, samples: Floats) -> Any:
        batch = self._preprocess(samples, sampling_rate=SAMPLE_RATE, padding=False, return_tensors="pt")
        return batch[self._preprocess.model_input_names[0]]

    def _wav2vec_states(self, samples: Floats) -> Any:
        return self._network(self._inputs(samples), output_hidden_states=True).hidden_states

    def _whisper_states(self, samples: Floats) -> Any:
        """The encoder's own `forward` insists on 30 seconds, so its parts are called in turn."""
        from torch.nn.functional import gelu

        network, half = self._network, FRAME_LENGTH // 2
        spectrum = self._inputs(np.pad(samples[half:], (0, half)))  # its first frame is centred on sample 0
        state = gelu(network.conv2(gelu(network.conv1(spectrum)))).transpose(1, 2).contiguous()
        states = [state + network.embed_positions.weight[: state.shape[1]]]
        for layer in network.layers:
            states.append(layer(states[-1], None))
        return states


def windows(frames: int) -> list[tuple[int, int]]:
    """The fewest ranges of about equal length, at most WINDOW, of which neighbours share OVERLAP frames."""
    if frames <= WINDOW:
        return [(0, frames)] if frames else []
    count = math.ceil((frames - OVERLAP) / (WINDOW - OVERLAP))
    firsts = [(frames - OVERLAP) * number // count for number in range(count + 1)]
    return [(firsts[number], firsts[number + 1] + OVERLAP) for number in range(count)]


def _weight_files(folder: Path) -> list[Path]:
    """Those that Transformers would read; none unless all are there, in safetensors."""
    if (folder / WEIGHTS).is_file():
        return [folder / WEIGHTS]
    if not (folder / INDEX).is_file():
        return []
    named = {folder / name for name in json.loads((folder / INDEX).read_bytes())["weight_map"].values()}
    return sorted(named) if named <= set(folder.glob(SHARDS)) else []


def _locate(name: str, download: bool) -> tuple[Path, str | None]:
    """The folder that holds the encoder, and its revision if it is the hub's. The cache is tried first."""
    if Path(name).is_dir():
        return Path(name).resolve(), None
    if not _HUB_NAME.fullmatch(name):
        raise InputError(name, "is neither a folder nor a Hugging Face name such as openai/whisper-base")
    with extra("encoder"):
        from huggingface_hub import snapshot_download
    repository, _, revision = name.partition("@")
    patterns = [*CONFIG_FILES, WEIGHTS, INDEX, SHARDS]
    fetch = partial(snapshot_download, repository, revision=revision or None, allow_patterns=patterns)
    with suppress(OSError, ValueError):
        folder = Path(fetch(local_files_only=True))
        if _weight_files(folder) and all((folder / file).exists() for file in CONFIG_FILES):
            return folder, folder.name
    if not download:
        raise InputError(name, "is not on this machine; name it, or a folder that holds it, as `encoder`")
    log.info("downloading %s from Hugging Face", name)
    with _reported(name, "is not a folder, and could not be downloaded"):
        folder = Path(fetch())
    return folder, folder.name


@contextmanager
def _reported(name: str, fault: str) -> Iterator[None]:
    """These libraries raise errors of many classes."""
    try:
        yield
    except LoglinError, MemoryError:
        raise
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(name, f"{fault}: {cause}") from error


def _checksums(folder: Path, name: str) -> tuple[str, str]:
    """Of the weights, and of the settings, whatever their layout."""
    if not (paths := _weight_files(folder)):
        raise InputError(
            name, "has no model.safetensors; weights in other formats can hold code, and are not read"
        )
    digest = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    settings = json.dumps([json.loads((folder / file).read_bytes()) for file in CONFIG_FILES], sort_keys=True)
    return digest.hexdigest(), hashlib.sha256(settings.encode()).hexdigest()


@contextmanager
def _quiet(transformers: Any) -> Iterator[None]:
    """Transformers would list every weight that is left out."""
    verbosity, bars = transformers.logging.get_verbosity(), transformers.logging.is_progress_bar_enabled()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        yield
    finally:
        transformers.logging.set_verbosity(verbosity)
        if bars:
            transformers.logging.enable_progress_bar()


def _load(folder: Path, name: str, layers: Sequence[int]) -> tuple[Any, Any, tuple[int, ...]]:
    """The network up to the last layer that is wanted, what prepares its input, and those layers."""
    with extra("encoder"):
        import torch
        import transformers
    settings = json.loads((folder / "config.json").read_bytes())
    if (family := settings.get("model_type")) not in MODEL_CLASSES:
        raise InputError(name, f"is a model of the type {family}, not one of {', '.join(MODEL_CLASSES)}")
    if {"quantization_config", "transformers_weights"} & settings.keys() or (
        folder / "adapter_config.json"
    ).exists():
        raise InputError(name, "has quantised, renamed or adapter weights, which are not read")
    model_class, whisper = getattr(transformers, MODEL_CLASSES[family]), family == "whisper"
    preparer = transformers.WhisperFeatureExtractor if whisper else transformers.Wav2Vec2FeatureExtractor
    with _quiet(transformers):
        config, prepare = model_class.config_class.from_pretrained(folder), preparer.from_pretrained(folder)
        shift = 2 * prepare.hop_length if whisper else math.prod(config.conv_stride)
        if (prepare.sampling_rate, shift) != (SAMPLE_RATE, FRAME_SHIFT):
            raise InputError(name, "does not take 16 kHz audio and give 50 frames a second")
        depth = config.num_hidden_layers
        # The last layers of a self-supervised network serve its own training task.
        chosen = tuple(sorted(set(layers))) or (depth if whisper else math.ceil(depth * 3 / 4),)
        if not 1 <= chosen[0] <= chosen[-1] <= depth:
            raise InputError(name, f"has layers 1 to {depth}, so `layer` must be among those")
        config.num_hidden_layers, config.decoder_layers = chosen[-1], 0
        config.mask_time_prob = config.mask_feature_prob = 0.0  # or it would want a weight that only trains
        model, report = model_class.from_pretrained(
            folder,
            config=config,
            dtype=torch.float32,
            use_safetensors=True,
            attn_implementation="eager" if family == "wavlm" else "sdpa",
            output_loading_info=True,
        )
    if missing := sorted(key for key in report["missing_keys"] if not key.startswith("decoder.")):
        raise InputError(name, f"lacks weights, such as {missing[0]}")
    if getattr(config, "do_stable_layer_norm", False):  # it belongs after the last layer only
        model.encoder.layer_norm = torch.nn.Identity()
    model.requires_grad_(False)
    return model.encoder if whisper else model, prepare, chosen
