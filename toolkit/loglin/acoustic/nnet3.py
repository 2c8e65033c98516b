"""Writes a polynomial model as a Kaldi nnet3 acoustic model, from components that stock Kaldi has.

The features are products of two affine functions of the input: z[i] * 1 and z[i] * z[j].
"""

import struct
from pathlib import Path

import numpy as np

from loglin.acoustic.model import AcousticModel
from loglin.errors import InputError, OverwriteError
from loglin.features.maps import Linear, Quadratic
from loglin.io.files import PathLike, atomic_file, is_stream
from loglin.kaldi.formats import Format
from loglin.kaldi.matrix import Matrix, encode_matrix
from loglin.kaldi.model_file import ModelFile
from loglin.kaldi.outputs import check_file, is_overwriting
from loglin.kaldi.source import BINARY_MARKER, encode_integer
from loglin.runtime.arrays import Floats

LAST_NODE = b"component-node name=likelihoods component=likelihoods input=posteriors"
Item = str | int | float | Floats


def export_nnet3(model: AcousticModel | PathLike, path: PathLike) -> None:
    """Write an nnet3 model that gives the same log-likelihoods, as `loglin am export` does.

    The network takes the features of `model.pipeline`. Its priors are folded into the last layer.

    Parameters
    ----------
    model : AcousticModel or path
        The model, or its directory.
    path : path
        The file to write.

    Examples
    --------
    >>> import loglin
    >>> loglin.export_nnet3("exp/loglin", "nnet3.mdl")
    """
    model = AcousticModel.of(model)
    _check_output(Path(path), model)
    transitions = ModelFile.read(model.system_dir / "final.mdl").transitions
    # A Kaldi file is all binary or all text, so the transition model decides.
    binary = transitions.startswith(BINARY_MARKER)
    layers = _layers(model)
    nodes = [f"input-node name=input dim={model.classifier.feature_map.dim}"]
    for name, below in zip(layers, ["input", *layers], strict=False):
        nodes.append(f"component-node name={name} component={name} input={below}")
    nodes.append(f"output-node name=output input={list(layers)[-1]} objective=linear")
    items: list[Item] = ["<NumComponents>", len(layers)]
    for name, (kind, *contents) in layers.items():
        items += ["<ComponentName>", name, f"<{kind}>", *contents, f"</{kind}>"]
    items += ["</Nnet3>", "<LeftContext>", 0, "<RightContext>", 0, "<Priors>", np.empty(0, np.float32)]
    with atomic_file(path) as file:
        file.write(transitions + "\n".join(["<Nnet3> ", *nodes, "", ""]).encode())
        file.writelines(_encode(item, binary) for item in items)


def _check_output(path: Path, model: AcousticModel) -> None:
    """A GMM begins as a network does, and a network that Kaldi trained is no earlier export."""
    check_file(path, [Format.NNET3], model.files())
    is_replaced = not is_stream(path) and path.exists() and path.stat().st_size and not is_overwriting()
    if is_replaced and LAST_NODE not in ModelFile.read(path).scorer:
        raise OverwriteError(path, "exists, and is not an nnet3 model that loglin exported")


def _layers(model: AcousticModel) -> dict[str, list[Item]]:
    feature_map, parameters = model.classifier.feature_map, model.classifier.parameters
    dim, names = feature_map.dim, feature_map.header()
    if others := set(names) - {Linear.name, Quadratic.name}:
        raise InputError(model.system_dir, f"the feature map '{min(others)}' cannot be exported to nnet3")
    left, right = np.arange(dim), np.full(dim, dim)
    if Quadratic.name in names:
        left, right = np.hstack([(left, right), np.triu_indices(dim)])
    factors = np.concatenate([left, right])
    # Row i of these gives z[i], and the last row the constant 1.
    slopes = np.eye(dim + 1, dim) * feature_map.input_scale
    offsets = np.r_[-feature_map.input_mean * feature_map.input_scale, 1]
    weights = parameters.astype(np.float64) * feature_map.scale
    biases = weights[:, -1] - weights @ feature_map.mean
    nothing = np.empty(0, np.float32)
    no_statistics: list[Item] = ["<ValueAvg>", nothing, "<DerivAvg>", nothing, "<Count>", 0.0]
    return {
        "factors": _affine(slopes[factors], offsets[factors]),
        "products": ["ElementwiseProductComponent", "<InputDim>", len(factors), "<OutputDim>", len(left)],
        "scores": _affine(weights[:, :-1], biases),
        "posteriors": ["LogSoftmaxComponent", "<Dim>", len(parameters), *no_statistics],
        "likelihoods": ["FixedBiasComponent", "<Bias>", -model.log_priors],
    }


def _affine(weights: Matrix, biases: Matrix) -> list[Item]:
    return ["FixedAffineComponent", "<LinearParams>", weights, "<BiasParams>", biases]


def _encode(item: Item, binary: bool) -> bytes:
    if isinstance(item, np.ndarray):
        array = item.astype("<f4")
        if array.ndim == 2:
            return encode_matrix(array, text=not binary).removeprefix(BINARY_MARKER)
        if binary:
            return b"FV " + encode_integer(len(array)) + array.tobytes()
        return " ".join(["[", *map(str, array), "]\n"]).encode()
    if isinstance(item, str) or not binary:
        return f"{item} ".encode()
    return encode_integer(item) if isinstance(item, int) else struct.pack("<bd", 8, item)
