"""An encoder's linear layers in 8-bit products, by the kernel that scores the log-linear model.

PyTorch's own quantisation is deprecated, and its one step size for all frames makes it coarser.
"""

import logging
from collections.abc import Callable
from typing import Any

import numpy as np

from loglin.kernels.simd import quantised
from loglin.runtime.arrays import Floats

BLOCK = 96  # frames, whose bytes stay in cache
PROBE_SAMPLES = 32000
MAX_ERROR = 0.2  # of the features, relative to their size
log = logging.getLogger(__name__)


class Int8Linear:
    """Stands in for the `forward` of a `torch.nn.Linear`.

    A few inputs of a Transformer's layers are huge whatever the audio, and would leave no levels for the
    rest. So the means of typical `inputs` move into the bias, and part of their spread into the weights.
    """

    def __init__(self, weights: Floats, biases: Floats | float, inputs: Floats) -> None:
        self._means, self._outputs = inputs.mean(axis=0), len(weights)
        variances, power = inputs.var(axis=0), np.einsum("oi,oi->i", weights, weights)
        self._balance = ((power + power.mean() / 10 + 1e-20) / (variances + variances.mean() + 1e-20)) ** 0.25
        parameters = np.column_stack([weights, weights @ self._means + biases])
        self._weights = quantised.Weights(parameters, self._balance)

    def __call__(self, tensor: Any) -> Any:
        import torch

        inputs = tensor.reshape(-1, len(self._means)).numpy()
        outputs = np.empty((len(inputs), self._outputs), np.float32)
        centred = np.empty((BLOCK, len(self._means) + 1), np.float32)  # the kernel skips the last column
        rounded = quantised.Features(BLOCK, self._balance)
        for at in range(0, len(inputs), BLOCK):
            block = inputs[at : at + BLOCK]
            np.subtract(block, self._means, out=centred[: len(block), :-1])
            rounded.fill(centred[: len(block)], 0)
            self._weights.score(rounded, 0, outputs[at : at + BLOCK])
        return torch.from_numpy(outputs).reshape(*tensor.shape[:-1], -1)


def _probe() -> Floats:
    """Syllables of a kind: buzzes and hisses of changing pitch, colour and loudness."""
    random = np.random.default_rng(0)
    count, length = PROBE_SAMPLES // 1600, 1600
    buzzes = np.arange(length) % random.integers(70, 160, (count, 1)) == 0
    sources = buzzes + random.normal(size=(count, length)) * 10 ** random.uniform(-3, -0.5, (count, 1))
    places, formants = np.arange(length // 2 + 1), random.uniform([30, 90, 220], [80, 220, 500], (count, 3))
    colours = (1 / (1 + ((places - formants[..., None]) / 10) ** 2)).sum(axis=1)
    sounds = np.fft.irfft(np.fft.rfft(sources) * colours) * 10 ** random.uniform(3, 5, (count, 1))
    return np.asarray(sounds.ravel(), np.float32)


def quantise(network: Any, encode: Callable[[Floats], Floats]) -> None:
    """Changes `network`, which `encode` runs, unless that is no faster on this CPU or is too coarse."""
    import torch

    if not quantised.FAST:
        return
    stand_ins = {}

    def observe(layer: Any, arguments: tuple[Any]) -> None:
        biases = 0.0 if layer.bias is None else layer.bias.numpy()
        inputs = arguments[0].reshape(-1, layer.in_features).numpy()
        stand_ins[layer] = Int8Linear(layer.weight.numpy(), biases, inputs)

    layers = [each for each in network.modules() if type(each) is torch.nn.Linear]
    hooks = [layer.register_forward_pre_hook(observe) for layer in layers]
    exact = encode(probe := _probe())
    for hook in hooks:
        hook.remove()
    for layer, stand_in in stand_ins.items():
        layer.forward = stand_in
    if not np.linalg.norm(encode(probe) - exact) <= MAX_ERROR * np.linalg.norm(exact):
        log.info("8-bit products are too coarse for this encoder, so it runs in float32")
        for layer in stand_ins:
            del layer.forward
