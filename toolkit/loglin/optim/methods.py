"""The optimisers by name."""

from loglin.optim.base import Optimizer
from loglin.optim.lbfgs import Lbfgs
from loglin.optim.olbfgs import OnlineLbfgs
from loglin.optim.rprop import Rprop
from loglin.optim.sgd import Sgd
from loglin.optim.sgd_qn import SgdQn
from loglin.optim.slm import StochasticLevenbergMarquardt

OPTIMIZERS: dict[str, type[Optimizer]] = {
    "sgd": Sgd,
    "slm": StochasticLevenbergMarquardt,
    "olbfgs": OnlineLbfgs,
    "sgd-qn": SgdQn,
    "rprop": Rprop,
    "lbfgs": Lbfgs,
}
