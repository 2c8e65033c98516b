"""Training a classifier on labelled frames: the rate, the run and the choice among its results."""

import logging
import time
from dataclasses import asdict, replace

import numpy as np

from loglin.features.maps import FeatureMap
from loglin.linear.checkpointer import Checkpointer
from loglin.linear.classifier import Classifier
from loglin.linear.frames import FrameSet
from loglin.linear.int8_sgd import Int8Sgd, parallel_schedule
from loglin.linear.objective import METRICS_BLOCK, CrossEntropy, check_int8, frame_metrics
from loglin.linear.options import BATCH_SWEEPS, STOCHASTIC_SWEEPS, SYNC_STEPS, FitOptions
from loglin.linear.start import continued_start, fresh_start
from loglin.optim.base import BatchOptimizer, Optimizer, Schedule, State, StochasticOptimizer
from loglin.optim.descent import Descent
from loglin.optim.methods import OPTIMIZERS
from loglin.optim.objective import Array
from loglin.optim.summation import LARGEST_PIECE, pieces_at_once
from loglin.optim.tuning import tune
from loglin.runtime.parallel import single_threaded_blas

log = logging.getLogger(__name__)

History = list[dict[str, float]]  # the figures of each check

CHECK_FRAMES = 32768  # for the history and early stopping
OBJECTIVE_FRAMES = 4096
CHECKS = 8
CHECK_COPIES = 5  # of the model, made while checking, shrinking and saving
PATIENCE = 4  # checks in a row that get worse
SHARES = (0.8, 0.6, 0.4, 0.2, 0.0)  # of the way from the start, to which a model may shrink
CLEAR_GAIN = 0.05  # nats per frame
# One trial of a rate is as long as the run divided by these, within limits. From zero it may be a long one.
TRIALS_IN_A_RUN, LONG_TRIALS_IN_A_RUN = 64, 12
FEWEST_TRIAL_STEPS, WARM_TRIAL_STEPS, COLD_TRIAL_STEPS = 8, 24, 100
TRIAL_FRAMES = 1_000_000  # at most
TRIAL_NOISE = 0.02  # nats per frame; a rate that won by less would, once raised, be too high


def prepare(
    train: FrameSet,
    held_out: FrameSet | None,
    options: FitOptions,
    initial: Classifier | None = None,
    sync_steps: int = SYNC_STEPS,
) -> tuple[Classifier, CrossEntropy, type[Optimizer], Schedule]:
    """Everything that is decided before the first step: the start, the objective, the method, the rates."""
    start = continued_start(initial, train, options) if initial else fresh_start(train, held_out, options)
    start = check_int8(train.ranks.broadcast(start), train)
    objective, method = _problem(start, train, options)
    stochastic = issubclass(method, StochasticOptimizer)
    usual_sweeps = STOCHASTIC_SWEEPS if stochastic else BATCH_SWEEPS
    batch_size = min(options.batch_size, max(train.total // 16, 1))
    schedule = Schedule(
        sweeps=usual_sweeps if options.sweeps is None else options.sweeps,
        rate=train.ranks.broadcast(options.rate or method.natural_rate(objective, batch_size)),
        batch_size=batch_size,
        tau=0.5 if options.schedule == "inverse" else None,
        seed=options.seed,
    )
    if stochastic and options.rate is None and schedule.sweeps:
        schedule = _tuned(method, objective, schedule, options.start == "gaussians" and not initial)
    if method is Int8Sgd:
        schedule = parallel_schedule(train.ranks.size, schedule, train.total, sync_steps)
    return start, objective, method, schedule


def with_parameters(start: Classifier, parameters: Array, frames: FrameSet) -> Classifier:
    """The classifier at a point of the descent."""
    return check_int8(replace(start, parameters=parameters.astype(np.float32, copy=False)), frames)


def _problem(start: Classifier, train: FrameSet, options: FitOptions) -> tuple[CrossEntropy, type[Optimizer]]:
    objective = CrossEntropy(train, start.feature_map, options.alpha, options.threads, start.parameters)
    if options.optimizer == "sgd" and not options.exact:
        if start.quantisable and start.feature_map.normalised:
            return objective, Int8Sgd
        log.info("8-bit products are too coarse for these features, so the gradients are exact")
    return objective, OPTIMIZERS[options.optimizer]


def fit(
    train: FrameSet,
    held_out: FrameSet | None,
    options: FitOptions,
    initial: Classifier | None = None,
    checkpointer: Checkpointer | None = None,
    sync_steps: int = SYNC_STEPS,
) -> tuple[Classifier, History]:
    """The trained classifier, and a record of each check on the way. The last is of that classifier."""
    began = time.perf_counter()
    history: History = []

    def check(model: Classifier, sweep: float, **more: float) -> float:
        sample = train.evenly_spaced(OBJECTIVE_FRAMES)
        record = {"sweep": sweep, **more, "objective": objective.value(model.parameters, sample)}
        if held_out is not None:
            found = frame_metrics(model, held_out, CHECK_FRAMES, options)
            record["held_out_cross_entropy"], record["held_out_frame_error"], _ = found
        record["seconds"] = time.perf_counter() - began
        log.info("%s", ", ".join(f"{name.replace('_', ' ')} {value:.4g}" for name, value in record.items()))
        history.append(record)
        return record.get("held_out_cross_entropy", 0.0)

    def state() -> State:
        run = {
            "feature map": (start.feature_map.header(), start.feature_map.arrays()),
            "start": (start.parameters, start.counts, start.quantisable),
            "plan": asdict(schedule),
        }
        choice = {"best": (best.parameters, best.quantisable, best_sweep), "losses": losses}
        past = {"history": history, "seconds": time.perf_counter() - began}
        return {"run": run, "descent": descent.state(), **choice, **past}

    def after_step() -> None:
        if checkpointer:
            checkpointer.save_if_due(state)

    with single_threaded_blas():
        if saved := checkpointer and checkpointer.resumed():
            start = Classifier(FeatureMap.from_stored(*saved["run"]["feature map"]), *saved["run"]["start"])
            objective, method = _problem(start, train, options)
            schedule = Schedule(**saved["run"]["plan"])
            descent = Descent(method, objective, start.parameters, schedule)
            descent.restore(saved["descent"])
            parameters, quantisable, best_sweep = saved["best"]
            best = replace(start, parameters=parameters, quantisable=quantisable)
            losses, history, began = saved["losses"], saved["history"], began - saved["seconds"]
            log.info("resuming from sweep %.4g of %.4g", saved["descent"]["sweep"], schedule.sweeps)
            del saved, parameters  # the run replaces these arrays, which must then be freed
        else:
            start, objective, method, schedule = prepare(train, held_out, options, initial, sync_steps)
            descent = Descent(method, objective, start.parameters, schedule)
            best, best_sweep, losses = start, 0.0, [check(start, 0, rate=schedule.rate)]
        validation = held_out if options.early_stopping else None
        stops = _stops(method, schedule.sweeps)
        for sweep, parameters in descent.through(stops, after_step) if schedule.sweeps else ():
            model = with_parameters(start, parameters, train)
            losses.append(check(model, sweep))
            # The start is left out: shrinking comes back to it if need be.
            if validation is None or losses[-1] <= min(losses[1:]):
                best, best_sweep = model, sweep
            elif len(losses) > PATIENCE + 1 and (np.diff(losses[-PATIENCE - 1 :]) > 0).all():
                log.info("stopped early: the validation cross-entropy keeps rising")
                break
        if validation is not None and best_sweep:
            best, share = _shrunk(best, start, validation, options)
            if share < 1 or best_sweep < history[-1]["sweep"]:
                check(best, best_sweep, kept_share=share)
    return best, history


def _shrunk(
    model: Classifier, start: Classifier, validation: FrameSet, options: FitOptions
) -> tuple[Classifier, float]:
    """Regularises after the event: keeps only a share of the way from the start, if that is better.

    Cross-entropy alone would always shrink a little, to soften the posteriors, and that costs word errors.
    """
    best, share, found = model, 1.0, frame_metrics(model, validation, CHECK_FRAMES, options)
    for smaller in SHARES:
        trial = replace(model, parameters=start.parameters + smaller * (model.parameters - start.parameters))
        there = frame_metrics(trial, validation, CHECK_FRAMES, options)
        if there.cross_entropy > found.cross_entropy - CLEAR_GAIN or there.frame_error > found.frame_error:
            break
        best, share, found = trial, smaller, there
    return best, share


def _tuned(
    method: type[Optimizer], objective: CrossEntropy, schedule: Schedule, from_gaussians: bool
) -> Schedule:
    """A trial is a small share of the run. Far from the optimum it needs more steps to say anything."""
    length = schedule.sweeps * objective.size
    if from_gaussians:
        wanted = min(length / TRIALS_IN_A_RUN, WARM_TRIAL_STEPS * schedule.batch_size)
    else:
        long_trial = min(length / LONG_TRIALS_IN_A_RUN, COLD_TRIAL_STEPS * schedule.batch_size)
        wanted = max(min(length / TRIALS_IN_A_RUN, TRIAL_FRAMES), long_trial)
    samples = round(max(wanted, FEWEST_TRIAL_STEPS * schedule.batch_size))
    raised = from_gaussians and schedule.tau is None
    schedule = tune(method, objective, objective.anchor, schedule, samples, TRIAL_NOISE if raised else 0)
    if raised:
        # Near a good start a short trial favours caution; the run has longer to shed its noise.
        return replace(schedule, rate=schedule.rate * float(np.clip((length / samples) ** 0.2, 1, 3)))
    return schedule


def _stops(method: type[Optimizer], sweeps: float) -> list[float]:
    """Every iteration; for stochastic methods two checks a sweep, or one in long runs."""
    if issubclass(method, BatchOptimizer):
        return [*range(1, int(np.ceil(sweeps))), sweeps]
    checks = int(np.clip(2 * sweeps, 1, max(CHECKS, sweeps)))
    return [sweeps * (number + 1) / checks for number in range(checks)]


def state_bytes(classes: int, width: int, options: FitOptions) -> int:
    """What `fit` keeps between steps, which is also the size of a checkpoint."""
    method = OPTIMIZERS[options.optimizer]
    # The start and the best model are float32. The present one and the last check's are the optimiser's.
    return classes * width * (4 * (2 + method.state_copies) + 2 * np.dtype(method.precision).itemsize)


def descent_bytes(classes: int, width: int, options: FitOptions, continued: bool) -> int:
    """The peak memory of `fit` after the start. Int8Sgd counts as exact, since it may not be usable."""
    method, threads, model = OPTIMIZERS[options.optimizer], options.threads, 4 * classes * width
    stochastic = issubclass(method, StochasticOptimizer)
    frames = LARGEST_PIECE * threads
    if stochastic and options.start == "gaussians" and not continued:  # `tune` scores a quarter of a trial
        frames = min(frames, max(WARM_TRIAL_STEPS // 4 * options.batch_size, OBJECTIVE_FRAMES))
    scores = 4 * (classes + width) * (frames + METRICS_BLOCK * threads)
    pieces = pieces_at_once(options.batch_size if stochastic else None, threads)
    step = pieces * method.derivatives + np.dtype(method.precision).itemsize // 4 * method.scratch_copies
    state = state_bytes(classes, width, options)
    return state + max(scores + model * max(step, CHECK_COPIES), state)  # resuming maps a second state
