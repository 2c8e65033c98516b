"""The optimisers by name."""

from loglin.optim.base import Optimizer
from loglin.optim.lbfgs import Lbfgs, OnlineLbfgs
from loglin.optim.rprop import Rprop
from loglin.optim.sgd import Sgd, SgdQn, StochasticLevenbergMarquardt

OPTIMIZERS: dict[str, type[Optimizer]] = {
    "sgd": Sgd,
    "slm": StochasticLevenbergMarquardt,
    "olbfgs": OnlineLbfgs,
    "sgd-qn": SgdQn,
    "rprop": Rprop,
    "lbfgs": Lbfgs,
}
