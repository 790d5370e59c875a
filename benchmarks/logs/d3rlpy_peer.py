"""d3rlpy's discrete CQL and BCQ on one log. It pins an old Gymnasium, so it runs apart.

Each is tuned on the truth, which no user could do: the best of three settings, each at four
checkpoints. It is timed up to its best checkpoint, and over all its tuning.
"""

import json
import logging
import sys
import time
from collections.abc import Callable
from typing import Any

import d3rlpy
import numpy as np
import structlog
import torch

from benchmarks.logs.catalog import BY_NAME
from benchmarks.logs.sepsis import Sepsis

CHECKPOINTS, STEPS = 4, 500  # Of 256 rows each.


def configs(gamma: float, scaler: Any) -> Any:
    shared = {
        "gamma": gamma,
        "batch_size": 256,
        "learning_rate": 1e-3,
        "target_update_interval": 50,
        "encoder_factory": d3rlpy.models.VectorEncoderFactory([64, 64]),
        "reward_scaler": scaler,
    }
    for alpha in (0.02, 0.2, 1.0):
        yield "CQL", d3rlpy.algos.DiscreteCQLConfig(alpha=alpha, **shared)
    for share in (0.02, 0.1, 0.4):
        yield "BCQ", d3rlpy.algos.DiscreteBCQConfig(action_flexibility=share, **shared)


def on_sepsis(log: dict[str, Any]) -> dict[str, Any]:
    sepsis, flags = Sepsis(), np.eye(Sepsis.STATES, dtype=np.float32)
    log |= {"observation": flags[log["state"]]}
    return best_of_each(log, 1.0, lambda learner: sepsis.value_of(learner.predict(flags)))


def on_simulator(simulator: Any, log: dict[str, Any], episodes: int) -> dict[str, Any]:
    def observe(state: Any) -> Any:
        parts = []
        for name in simulator.variables:
            if log[name].dtype.kind == "U":
                parts += [state[name] == label for label in labels[name]]
            else:
                parts.append(np.nan_to_num((state[name] - means[name]) / scales[name]))
        return np.column_stack(parts).astype(np.float32)

    labels = {name: np.unique(x) for name, x in log.items() if x.dtype.kind == "U"}
    means = {name: np.nanmean(x) for name, x in log.items() if name not in labels}
    scales = {name: np.nanstd(x) for name, x in log.items() if name not in labels}
    actions = (log["action"][:, None] == np.array(simulator.actions)).argmax(axis=1)

    def value_of(learner: Any) -> float:
        return float(simulator.returns(lambda s: learner.predict(observe(s)), 0, episodes).mean())

    log |= {"observation": observe(log), "action": actions}
    return best_of_each(log, simulator.gamma, value_of)


def best_of_each(
    log: dict[str, Any], gamma: float, value_of: Callable[[Any], float]
) -> dict[str, Any]:
    order = np.lexsort((log["time"], log["episode"]))
    log = {name: column[order] for name, column in log.items()}
    last = np.append(log["episode"][1:] != log["episode"][:-1], True)
    flags = log["terminated"], last & ~log["terminated"]
    dataset = d3rlpy.dataset.MDPDataset(log["observation"], log["action"], log["reward"], *flags)
    scaler = d3rlpy.preprocessing.MultiplyRewardScaler(1 / float(log["reward"].std()))
    if not log["terminated"].any():
        # A shift then changes no policy, and spares rare actions a long climb to the right level.
        scaler = d3rlpy.preprocessing.StandardRewardScaler()
    best: dict[str, Any] = {}
    totals = {"CQL": 0.0, "BCQ": 0.0}
    for name, config in configs(gamma, scaler):
        d3rlpy.seed(0)
        learner, seconds = config.create(), 0.0
        quiet = {"show_progress": False, "logger_adapter": d3rlpy.logging.NoopAdapterFactory()}
        epochs = learner.fitter(dataset, CHECKPOINTS * STEPS, STEPS, **quiet)
        for _ in range(CHECKPOINTS):
            started = time.process_time()
            next(epochs)
            seconds += time.process_time() - started
            best[name] = max(best.get(name, [-np.inf]), [value_of(learner), seconds])
        totals[name] += seconds
    return {name: [*found, totals[name]] for name, found in best.items()}


if __name__ == "__main__":
    torch.set_num_threads(1)
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.ERROR))
    name, path, episodes = sys.argv[1:]
    log = dict(np.load(path))
    found = on_sepsis(log) if name == "sepsis" else on_simulator(BY_NAME[name], log, int(episodes))
    print(json.dumps(found))
