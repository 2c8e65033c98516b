"""Training a classifier on labelled frames: the rate, the run and the choice among its results."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np

from loglin.acoustic.checkpoints import Checkpoints
from loglin.acoustic.classifier import Assessment, Classifier
from loglin.acoustic.frames import FrameSet
from loglin.acoustic.objective import CrossEntropy
from loglin.acoustic.options import BATCH_SWEEPS, STOCHASTIC_SWEEPS, SYNC_STEPS, FitOptions
from loglin.acoustic.quick_sgd import QuickSgd, spread_over
from loglin.acoustic.start import continued_start, fresh_start
from loglin.features.maps import FeatureMap
from loglin.optim.base import BatchOptimizer, Optimizer, Plan, State, StochasticOptimizer
from loglin.optim.methods import OPTIMIZERS
from loglin.optim.run import Descent
from loglin.optim.tuning import tune
from loglin.runtime.parallel import single_threaded_blas

log = logging.getLogger(__name__)

Record = dict[str, Any]

CHECK_FRAMES = 32768  # for the history and early stopping
OBJECTIVE_FRAMES = 4096
CHECKS = 8
PATIENCE = 4  # checks in a row that get worse
SHARES = (0.8, 0.6, 0.4, 0.2, 0.0)
CLEAR_GAIN = 0.05  # nats a frame
# One trial of a rate is as long as the run divided by these, within limits. From zero it may be a long one.
TRIALS_IN_A_RUN, LONG_TRIALS_IN_A_RUN = 64, 12
FEWEST_TRIAL_STEPS, WARM_TRIAL_STEPS, COLD_TRIAL_STEPS = 8, 24, 100
TRIAL_FRAMES = 1_000_000  # at most
TRIAL_NOISE = 0.02  # nats a frame; a rate that won by less would, once raised, be too high


@dataclass(frozen=True)
class Run:
    """Everything that is decided before the first step."""

    start: Classifier
    objective: CrossEntropy
    method: type[Optimizer]
    plan: Plan

    @classmethod
    def prepare(
        cls,
        train: FrameSet,
        held_out: FrameSet | None,
        options: FitOptions,
        initial: Classifier | None = None,
        sync_steps: int = SYNC_STEPS,
    ) -> Self:
        judge = train if held_out is None else held_out
        start = continued_start(initial, train, options) if initial else fresh_start(train, judge, options)
        start = train.ranks.broadcast(start).measured(train)
        objective, method = _problem(start, train, options)
        stochastic = issubclass(method, StochasticOptimizer)
        usual_sweeps = STOCHASTIC_SWEEPS if stochastic else BATCH_SWEEPS
        sweeps = usual_sweeps if options.sweeps is None else options.sweeps
        batch_size = min(options.batch_size, max(train.total // 16, 1))
        plan = Plan(
            sweeps=sweeps,
            rate=train.ranks.broadcast(options.rate or method.natural_rate(objective, batch_size)),
            batch_size=batch_size,
            tau=0.5 if options.schedule == "inverse" else None,
            seed=options.seed,
        )
        if stochastic and options.rate is None and plan.sweeps:
            plan = _tuned(cls(start, objective, method, plan), options.start == "gaussians" and not initial)
        if method is QuickSgd:
            plan = spread_over(train.ranks.size, plan, train.total, sync_steps)
        return cls(start, objective, method, plan)

    def state(self) -> State:
        start = self.start
        feature_map = start.feature_map.header(), start.feature_map.arrays()
        model = start.parameters, start.counts, start.quantisable
        return {"feature map": feature_map, "start": model, "plan": asdict(self.plan)}

    @classmethod
    def restored(cls, state: State, train: FrameSet, options: FitOptions) -> Self:
        start = Classifier(FeatureMap.from_stored(*state["feature map"]), *state["start"])
        return cls(start, *_problem(start, train, options), Plan(**state["plan"]))

    def descent(self) -> Descent:
        return Descent(self.method, self.objective, self.start.parameters, self.plan)

    def models(
        self, descent: Descent, stops: Sequence[float], pause: Callable[[], None] = lambda: None
    ) -> Iterator[tuple[float, Classifier]]:
        """The model at each of these sweeps."""
        for sweep, parameters in descent.through(stops, pause):
            model = replace(self.start, parameters=parameters.astype(np.float32, copy=False))
            yield sweep, model.measured(self.objective.frames)


def _problem(start: Classifier, train: FrameSet, options: FitOptions) -> tuple[CrossEntropy, type[Optimizer]]:
    objective = CrossEntropy(train, start.feature_map, options.alpha, options.threads, start.parameters)
    if options.optimizer == "sgd" and not options.exact:
        if start.quantisable and start.feature_map.normalised:
            return objective, QuickSgd
        log.info("8-bit products are too coarse for these features, so the gradients are exact")
    return objective, OPTIMIZERS[options.optimizer]


def fit(
    train: FrameSet,
    held_out: FrameSet | None,
    options: FitOptions,
    initial: Classifier | None = None,
    checkpoints: Checkpoints | None = None,
    sync_steps: int = SYNC_STEPS,
) -> tuple[Classifier, list[Record]]:
    """The trained classifier, and a record of each check on the way. The last is of that classifier."""
    began = time.perf_counter()
    history: list[Record] = []

    def check(model: Classifier, sweep: float, **more: float) -> float:
        sample = train.spread(OBJECTIVE_FRAMES)
        record = {"sweep": sweep, **more, "objective": run.objective.value(model.parameters, sample)}
        if held_out is not None:
            found = _assess(model, held_out, options, CHECK_FRAMES)
            record["held_out_cross_entropy"], record["held_out_frame_error"], _ = found
        record["seconds"] = time.perf_counter() - began
        log.info("%s", ", ".join(f"{name.replace('_', ' ')} {value:.4g}" for name, value in record.items()))
        history.append(record)
        return record.get("held_out_cross_entropy", 0.0)

    def state() -> State:
        choice = {"best": (best.parameters, best.quantisable, best_sweep), "losses": losses}
        past = {"history": history, "seconds": time.perf_counter() - began}
        return {"run": run.state(), "descent": descent.state(), **choice, **past}

    def pause() -> None:
        if checkpoints:
            checkpoints.offer(state)

    with single_threaded_blas():
        if saved := checkpoints and checkpoints.resumed():
            run = Run.restored(saved["run"], train, options)
            descent = run.descent()
            descent.restore(saved["descent"])
            parameters, quantisable, best_sweep = saved["best"]
            best = replace(run.start, parameters=parameters, quantisable=quantisable)
            losses, history, began = saved["losses"], saved["history"], began - saved["seconds"]
            log.info("resuming from sweep %.4g of %.4g", saved["descent"]["sweep"], run.plan.sweeps)
            del saved, parameters  # the run replaces these arrays, which must then be freed
        else:
            run = Run.prepare(train, held_out, options, initial, sync_steps)
            descent = run.descent()
            best, best_sweep, losses = run.start, 0.0, [check(run.start, 0, rate=run.plan.rate)]
        judge = held_out if options.early_stopping else None
        for sweep, model in run.models(descent, _stops(run), pause) if run.plan.sweeps else ():
            losses.append(check(model, sweep))
            # The start is left out: shrinking comes back to it if need be.
            if judge is None or losses[-1] <= min(losses[1:]):
                best, best_sweep = model, sweep
            elif len(losses) > PATIENCE + 1 and (np.diff(losses[-PATIENCE - 1 :]) > 0).all():
                log.info("stopped early: the held-out cross-entropy keeps rising")
                break
        if judge is not None and best_sweep:
            best, share = _shrunk(best, run.start, judge, options)
            if share < 1 or best_sweep < history[-1]["sweep"]:
                check(best, best_sweep, kept_share=share)
    return best, history


def _shrunk(
    model: Classifier, start: Classifier, judge: FrameSet, options: FitOptions
) -> tuple[Classifier, float]:
    """Regularises after the event: keeps only a share of the way from the start, if that is better.

    Cross-entropy alone would always shrink a little, to soften the posteriors, and that costs word errors.
    """
    best, share, found = model, 1.0, _assess(model, judge, options, CHECK_FRAMES)
    for smaller in SHARES:
        trial = replace(model, parameters=start.parameters + smaller * (model.parameters - start.parameters))
        there = _assess(trial, judge, options, CHECK_FRAMES)
        if there.cross_entropy > found.cross_entropy - CLEAR_GAIN or there.frame_error > found.frame_error:
            break
        best, share, found = trial, smaller, there
    return best, share


def _tuned(run: Run, from_gaussians: bool) -> Plan:
    """A trial is a small share of the run. Far from the optimum it needs more steps to say anything."""
    plan, length = run.plan, run.plan.sweeps * run.objective.size
    if from_gaussians:
        wanted = min(length / TRIALS_IN_A_RUN, WARM_TRIAL_STEPS * plan.batch_size)
    else:
        long_trial = min(length / LONG_TRIALS_IN_A_RUN, COLD_TRIAL_STEPS * plan.batch_size)
        wanted = max(min(length / TRIALS_IN_A_RUN, TRIAL_FRAMES), long_trial)
    samples = round(max(wanted, FEWEST_TRIAL_STEPS * plan.batch_size))
    raised = from_gaussians and plan.tau is None
    plan = tune(run.method, run.objective, run.start.parameters, plan, samples, TRIAL_NOISE if raised else 0)
    if raised:
        # Near a good start a short trial favours caution; the run has longer to shed its noise.
        return replace(plan, rate=plan.rate * float(np.clip((length / samples) ** 0.2, 1, 3)))
    return plan


def _stops(run: Run) -> list[float]:
    """Every iteration; for stochastic methods two checks a sweep, or one in long runs."""
    sweeps = run.plan.sweeps
    if issubclass(run.method, BatchOptimizer):
        return [*range(1, int(np.ceil(sweeps))), sweeps]
    checks = int(np.clip(2 * sweeps, 1, max(CHECKS, sweeps)))
    return [sweeps * (number + 1) / checks for number in range(checks)]


def _assess(model: Classifier, frames: FrameSet, options: FitOptions, limit: int) -> Assessment:
    return model.assess(frames, options.threads, limit, quick=not options.exact)
