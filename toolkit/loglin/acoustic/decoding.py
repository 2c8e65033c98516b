"""Decoding and aligning a data directory with a stored model, from paths as the commands take them."""

from loglin.acoustic.model import AcousticModel
from loglin.decode.align import AlignOptions, align_directory
from loglin.decode.corpus import DecodeOptions, Totals, decode_directory
from loglin.decode.graph import Graph
from loglin.io.files import PathLike
from loglin.kaldi.data import DataDir


def decode_data(
    model: AcousticModel | PathLike,
    graph_dir: PathLike,
    data: PathLike,
    decode_dir: PathLike,
    options: DecodeOptions | None = None,
    transform_dir: PathLike | None = None,
    restart_if_changed: bool = False,
) -> Totals:
    """Decode a data directory into lattices, as `loglin decode` does. The same call resumes a stopped run.

    Parameters
    ----------
    model : AcousticModel or path
        The model, or its directory.
    graph_dir : path
        Holds an `HCLG.fst` that was made with the model's tree.
    data : path
        A Kaldi data directory with features.
    decode_dir : path
        Gets `lat.1.gz`, `num_jobs`, the record and any transforms that were used, as `trans.1`.
    options : DecodeOptions, optional
        The beams and the acoustic scale.
    transform_dir : path, optional
        Holds these speakers' fMLLR transforms, in place of those that the model would estimate.
    restart_if_changed : bool
        Discard an unfinished run that had other inputs or options, which is otherwise an error.

    Returns
    -------
    Totals
        The numbers of utterances that were decoded, partly decoded and skipped.

    Examples
    --------
    >>> import loglin
    >>> loglin.decode_data("exp/loglin", "exp/tri2b/graph", "data/dev", "exp/loglin/decode_again").skipped
    0
    """
    model, corpus = AcousticModel.of(model), DataDir(data)
    graph = Graph.from_directory(graph_dir, model.transitions)
    return decode_directory(model, graph, corpus, decode_dir, options, transform_dir, restart_if_changed)


def align_data(
    model: AcousticModel | PathLike,
    lang_dir: PathLike,
    data: PathLike,
    ali_dir: PathLike,
    options: AlignOptions | None = None,
    transform_dir: PathLike | None = None,
) -> Totals:
    """Align a data directory with its transcripts, as `loglin am align` does.

    Parameters
    ----------
    model : AcousticModel or path
        The model, or its directory.
    lang_dir : path
        Holds `L.fst`, `words.txt` and perhaps `oov.txt`.
    data : path
        A Kaldi data directory with features and `text`.
    ali_dir : path
        Gets `ali.1.gz`, and the files that training needs beside it.
    options : AlignOptions, optional
        The beams and the scales.
    transform_dir : path, optional
        Holds these speakers' fMLLR transforms, in place of those that the model would estimate.

    Returns
    -------
    Totals
        The numbers of utterances that were aligned and skipped.

    Examples
    --------
    >>> import loglin
    >>> loglin.align_data("exp/loglin", "data/lang", "data/dev", "exp/loglin_ali_dev").skipped
    0
    """
    model = AcousticModel.of(model)
    return align_directory(model, lang_dir, DataDir(data), ali_dir, options, transform_dir)
