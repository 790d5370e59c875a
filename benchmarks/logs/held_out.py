"""The simulators on which `fit` is reported. No setting of it was chosen on these."""

from typing import Any

import numpy as np

from benchmarks.logs.simulator import Simulator, State, sigmoid


def _new_subscribers(n: int, rng: Any) -> State:
    return {
        "months": rng.integers(1, 36, n),
        "hours": rng.lognormal(2, 0.7, n).round(1),
        "faults": rng.poisson(0.6, n),
        "bill": rng.uniform(20, 70, n).round(2),
        "rival": np.where(rng.random(n) < 0.15, np.nan, rng.normal(0, 1, n).round(2)),
        "region": np.array(["north", "south", "east", "west"])[rng.integers(4, size=n)],
    }


def _subscriber_month(state: State, action: Any, rng: Any) -> tuple[State, Any, Any]:
    """A call settles faults, a discount answers a rival, and tips raise low use."""
    n, call, discount, tips = len(action), action == 1, action == 2, action == 3
    use, faults = np.log(state["hours"] + 0.1) - 2, state["faults"]
    tempted = np.nan_to_num(state["rival"]) + (state["bill"] - 45) / 20
    risk = -2.7 - 0.5 * use + 0.4 * faults * ~call + 0.45 * tempted * np.where(discount, -0.3, 1)
    risk += 0.3 * tips * (state["months"] > 18) - 0.25 * discount
    use = 0.85 * use + 0.25 * tips * (use < 0) + rng.normal(0, 0.35, n)
    following = state | {
        "months": state["months"] + 1,
        "hours": np.exp(use + 2).round(1),
        "faults": rng.binomial(faults, np.where(call, 0.2, 0.7)) + rng.poisson(0.2, n),
    }
    margin = state["bill"] * (0.4 - 0.15 * discount) - 4 * call - 0.5 * tips + rng.normal(0, 3, n)
    return following, margin, rng.random(n) < sigmoid(risk)


SUBSCRIBERS = Simulator(
    *("subscribers", ("none", "call", "discount", "tips"), 0.95, 24),
    *(_new_subscribers, _subscriber_month),
    good=lambda s: np.select([s["faults"] > 0, s["rival"] > 0.7, s["hours"] < 7], [1, 2, 3], 0),
    poor=lambda s: np.where(s["months"] % 12 == 0, 2, np.where(s["faults"] > 2, 1, 0)),
)


def _bakery_day(state: State, action: Any, rng: Any) -> tuple[State, Any, Any]:
    """Bread is baked overnight and keeps for two days. The older loaves sell first."""
    fresh, stale, n = state["fresh"], state["stale"], len(action)
    wanted = rng.poisson(np.where(state["day"] >= 5, 7, 4))
    sold, left = np.minimum(wanted, fresh + stale), np.clip(fresh + stale - wanted, 0, fresh)
    following = {"fresh": 2 * action, "stale": left, "day": (state["day"] + 1) % 7}
    return following, 5.0 * sold - 4 * action, np.zeros(n, bool)


BAKERY = Simulator(
    *("bakery", ("0", "2", "4", "6", "8", "10"), 0.9, 28),
    lambda n, rng: {
        "fresh": np.full(n, 4),
        "stale": np.zeros(n, int),
        "day": rng.integers(0, 7, n),
    },
    _bakery_day,
    good=lambda s: np.where((s["day"] == 4) | (s["day"] == 5), 4, 2),
    poor=lambda s: np.where(s["stale"] > 0, 1, 3),
)


def _cluster_minute(state: State, action: Any, rng: Any) -> tuple[State, Any, Any]:
    """Servers cost money and take a minute to start. Waiting and lost jobs cost more."""
    jobs, servers = state["jobs"], state["servers"]
    luck = rng.random((12, len(action)))
    served = ((luck[:4] < 0.6) & (np.arange(4)[:, None] < np.minimum(jobs, servers))).sum(axis=0)
    waiting = jobs - served + (luck[4:] < 0.17).sum(axis=0)
    cost = 2.0 * servers + 0.8 * jobs + 1.5 * (action == 2) + 10 * np.maximum(waiting - 12, 0)
    following = {"jobs": np.minimum(waiting, 12), "servers": np.clip(servers + action - 1, 1, 4)}
    return following, -cost, np.zeros(len(action), bool)


SERVERS = Simulator(
    *("servers", ("stop one", "hold", "start one"), 0.95, 40),
    lambda n, rng: {"jobs": rng.integers(0, 6, n), "servers": rng.integers(1, 5, n)},
    _cluster_minute,
    good=lambda s: 1 + np.sign(np.where(s["jobs"] > 2, 4, 3) - 1 * (s["jobs"] < 2) - s["servers"]),
    poor=lambda s: np.where(s["jobs"] > 7, 2, np.where(s["jobs"] < 3, 0, 1)),
)


def _new_cases(n: int, rng: Any) -> State:
    return {
        "pressure": rng.normal(62, 8, n),
        "lactate": rng.lognormal(1.1, 0.35, n),
        "fluid": rng.uniform(0, 1, n),
        "heart": np.where(rng.random(n) < 0.3, "weak", "sound"),
        "weight": rng.normal(78, 14, n).round(),
    }


def _ward_shift(state: State, action: Any, rng: Any) -> tuple[State, Any, Any]:
    """Fluid and a drug both raise pressure. A weak heart bears little fluid. Discharge pays 1."""
    n, fluid, drug = len(action), action % 2, action // 2
    pressure = 0.7 * state["pressure"] + 18.5 + 4 * fluid + 5 * drug + rng.normal(0, 4, n)
    drift = -0.1 - 0.012 * (np.minimum(pressure, 76) - 65) + 0.05 * drug + rng.normal(0, 0.2, n)
    lactate = np.minimum(state["lactate"] * np.exp(drift), 20)
    held = 0.8 * state["fluid"] + fluid * 78 / state["weight"]
    strain = held * np.where(state["heart"] == "weak", 1.2, 0.5)
    died = rng.random(n) < sigmoid(-5 + 0.35 * lactate) + sigmoid(-6 + strain)
    well = ~died & (lactate < 1.5)
    following = state | {"pressure": pressure, "lactate": lactate, "fluid": held}
    return following, well.astype(float), died | well


WARD = Simulator(
    *("ward", ("watch", "fluid", "drug", "both"), 1.0, 30, _new_cases, _ward_shift),
    good=lambda s: np.where(s["pressure"] > 76, 0, np.where(s["heart"] == "weak", 2, 1)),
    poor=lambda s: np.where(s["pressure"] < 55, 1, 0),
)


def _new_batteries(n: int, rng: Any) -> State:
    hour = rng.integers(0, 24, n)
    return {"charge": rng.uniform(0, 10, n), "hour": hour} | _grid(hour, rng)


def _grid(hour: Any, rng: Any) -> State:
    peak = np.cos((hour - 19) * np.pi / 12)
    price = 0.25 * np.exp(0.5 * peak + rng.normal(0, 0.2, len(hour)))
    return {"price": price.round(3), "load": (2 + peak + rng.gamma(2, 0.3, len(hour))).round(2)}


def _battery_hour(state: State, action: Any, rng: Any) -> tuple[State, Any, Any]:
    """A house buys what it uses. A battery shifts that to cheap hours, and loses a tenth."""
    flow = np.clip(action - 2.0, -state["charge"], (10 - state["charge"]) / 0.9)
    hour = (state["hour"] + 1) % 24
    following = {"charge": state["charge"] + np.minimum(flow, 0.9 * flow), "hour": hour}
    bill = state["price"] * np.maximum(state["load"] + flow, 0)
    return following | _grid(hour, rng), -bill, np.zeros(len(action), bool)


BATTERY = Simulator(
    *("battery", ("-2", "-1", "0", "1", "2"), 0.95, 48, _new_batteries, _battery_hour),
    good=lambda s: np.where(s["price"] < 0.18, 4, np.where(s["price"] > 0.33, 0, 2)),
    poor=lambda s: np.where(s["charge"] < 3, 3, np.where(s["load"] > 3, 1, 2)),
)


def _debt_month(state: State, action: Any, rng: Any) -> tuple[State, Any, Any]:
    """A debt is paid, or written off after six months. Pressure helps late, and may be disputed."""
    month, kind, luck = state["month"], state["debtor"], rng.random((2, len(action)))
    ease = np.select([kind == "forgetful", kind == "stretched"], [-1.2, -2.2], -2.6)
    help_ = (0.0, 0.5 * (kind == "forgetful") + 0.1, 0.9 * (kind == "stretched"), 0.2 * month)
    paid = luck[0] < sigmoid(ease - 0.1 * month + np.choose(action, help_))
    disputed = ~paid & (action == 3) & (luck[1] < 0.12)
    reward = paid * np.where(action == 2, 85.0, 100) - np.array([0, 0.5, 1, 3])[action]
    return state | {"month": np.minimum(month + 1, 5)}, reward, paid | disputed | (month == 5)


def _new_debts(n: int, rng: Any) -> State:
    kinds = np.array(["forgetful", "stretched", "unwilling"])
    return {"month": np.zeros(n, int), "debtor": kinds[rng.integers(3, size=n)]}


DEBTS = Simulator(
    *("debts", ("wait", "remind", "plan", "demand"), 1.0, 6, _new_debts, _debt_month),
    good=lambda s: np.where(s["debtor"] == "stretched", 2, np.where(s["month"] > 3, 3, 1)),
    poor=lambda s: np.where(s["month"] < 2, 0, 3),
)

SIMULATORS = (SUBSCRIBERS, BAKERY, SERVERS, WARD, BATTERY, DEBTS)
