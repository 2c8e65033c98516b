from loglin.acoustic.decoding import align_data, decode_data
from loglin.acoustic.estimator import LogLinearClassifier
from loglin.acoustic.inference import EvaluateOptions, ForwardOptions, evaluate, forward
from loglin.acoustic.model import AcousticModel
from loglin.acoustic.nnet3 import export_nnet3
from loglin.acoustic.options import TrainOptions
from loglin.acoustic.training import Sources, train
from loglin.comparison.experiment import compare_optimizers
from loglin.comparison.options import CompareOptions
from loglin.decode.align import Aligner, AlignOptions
from loglin.decode.corpus import DecodeOptions, GenerateOptions, generate_lattices
from loglin.decode.decoder import Decoder, SearchOptions
from loglin.decode.graph import Graph
from loglin.errors import LoglinError
from loglin.features.extract import ExtractOptions, extract_features
from loglin.features.maps import Term
from loglin.fst.directory import GraphOptions, build_graph
from loglin.kaldi.alignment import alignment_writer, read_alignments
from loglin.kaldi.data import DataDir
from loglin.kaldi.matrix import matrix_writer, read_matrices
from loglin.kaldi.outputs import overwriting
from loglin.kaldi.symbols import read_symbols
from loglin.kaldi.transitions import read_transition_model
from loglin.lattice.archive import read_lattices, write_lattices
from loglin.lattice.directory import rescore_lattices
from loglin.lattice.lattice import Lattice
from loglin.lattice.paths import BestPath, best_path
from loglin.lattice.reader import LatticeOptions, LatticeReader
from loglin.lattice.rescore import RescoreOptions, Rescorer, RescoringModels
from loglin.lattice.weights import weights_for_text
from loglin.linear.options import FitOptions
from loglin.lm.evaluate import load_mixture, perplexity, score_file
from loglin.lm.load import load_model
from loglin.lm.mixture import Mixture
from loglin.lm.nbest import hypothesis_costs
from loglin.lm.ngram.convert import MergeOptions, PruneOptions, merge_ngrams, prune_ngram
from loglin.lm.ngram.options import NgramOptions
from loglin.lm.ngram.train import compile_arpa, train_ngram
from loglin.lm.protocol import LanguageModel
from loglin.lm.rnnme.mikolov import read_rnnlm, write_rnnlm
from loglin.lm.rnnme.model import Rnnme
from loglin.lm.rnnme.options import ModelOptions as RnnmeOptions
from loglin.lm.rnnme.options import TrainingOptions as RnnmeTrainingOptions
from loglin.lm.rnnme.training import train as train_rnnme
from loglin.lm.sample import SampleOptions, sample
from loglin.lm.select import SelectOptions, select_text
from loglin.recipe.options import RecipeOptions
from loglin.recipe.run import run_recipe
from loglin.scoring.comparison import WerOptions, compute_wer
from loglin.scoring.directory import score_directory
from loglin.scoring.sweep import SweepOptions
from loglin.scoring.tuning import tune_rescoring
from loglin.transcribe.options import RecognizerOptions
from loglin.transcribe.recognizer import Recognizer
from loglin.transcribe.stream import Stream

__version__: str
__all__ = [
    "AcousticModel",
    "AlignOptions",
    "Aligner",
    "BestPath",
    "CompareOptions",
    "DataDir",
    "DecodeOptions",
    "Decoder",
    "EvaluateOptions",
    "ExtractOptions",
    "FitOptions",
    "ForwardOptions",
    "GenerateOptions",
    "Graph",
    "GraphOptions",
    "LanguageModel",
    "Lattice",
    "LatticeOptions",
    "LatticeReader",
    "LogLinearClassifier",
    "LoglinError",
    "MergeOptions",
    "Mixture",
    "NgramOptions",
    "PruneOptions",
    "RecipeOptions",
    "Recognizer",
    "RecognizerOptions",
    "RescoreOptions",
    "Rescorer",
    "RescoringModels",
    "Rnnme",
    "RnnmeOptions",
    "RnnmeTrainingOptions",
    "SampleOptions",
    "SearchOptions",
    "SelectOptions",
    "Sources",
    "Stream",
    "SweepOptions",
    "Term",
    "TrainOptions",
    "WerOptions",
    "align_data",
    "alignment_writer",
    "best_path",
    "build_graph",
    "compare_optimizers",
    "compile_arpa",
    "compute_wer",
    "decode_data",
    "evaluate",
    "export_nnet3",
    "extract_features",
    "forward",
    "generate_lattices",
    "hypothesis_costs",
    "load_mixture",
    "load_model",
    "matrix_writer",
    "merge_ngrams",
    "overwriting",
    "perplexity",
    "prune_ngram",
    "read_alignments",
    "read_lattices",
    "read_matrices",
    "read_rnnlm",
    "read_symbols",
    "read_transition_model",
    "rescore_lattices",
    "run_recipe",
    "sample",
    "score_directory",
    "score_file",
    "select_text",
    "train",
    "train_ngram",
    "train_rnnme",
    "tune_rescoring",
    "weights_for_text",
    "write_lattices",
    "write_rnnlm",
]
