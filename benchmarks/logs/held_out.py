"""The simulators on which `fit` is reported. Tune on the others, or replace these."""

from typing import Any

import numpy as np

from benchmarks.logs.simulator import Simulator, State, sigmoid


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


def _new_players(n: int, rng: Any) -> State:
    return {
        "skill": rng.normal(0, 1, n).round(2),
        "mood": rng.normal(0, 0.7, n).round(2),
        "minutes": rng.lognormal(2.5, 0.5, n).round(1),
        "days": rng.integers(0, 20, n),
        "payer": np.where(rng.random(n) < 0.25, "yes", "no"),
        "phone": np.array(["old", "middling", "new"])[rng.integers(3, size=n)],
    }


def _player_day(state: State, action: Any, rng: Any) -> tuple[State, Any, Any]:
    """Adverts pay now and sour the mood, most of all a payer's. A gift cheers up the unskilled."""
    n, pays, adverts, gift = len(action), state["payer"] == "yes", action == 1, action == 2
    lift = gift * 0.5 * (state["skill"] < 0) - adverts * np.where(pays, 0.6, 0.15)
    mood = 0.7 * state["mood"] + lift + rng.normal(0, 0.4, n)
    minutes = np.exp(0.8 * np.log(state["minutes"]) + 0.5 + 0.1 * mood + rng.normal(0, 0.2, n))
    bought = pays * 6.0 * (rng.random(n) < sigmoid(mood - 1))
    income = bought + state["minutes"] * (0.04 + 0.05 * adverts) - 0.3 * gift
    following = {"mood": mood.round(2), "minutes": minutes.round(1), "days": state["days"] + 1}
    following["skill"] = (state["skill"] + 0.02).round(2)
    return state | following, income, rng.random(n) < sigmoid(-2.8 - 0.7 * mood)


PLAYERS = Simulator(
    *("players", ("nothing", "adverts", "gift"), 0.95, 30, _new_players, _player_day),
    good=lambda s: np.where(s["payer"] == "no", 1, 2 * (s["skill"] < 0)),
    poor=lambda s: np.where(s["minutes"] > 12, 1, 0),
)


def _depot_week(state: State, action: Any, rng: Any) -> tuple[State, Any, Any]:
    """Fuel takes a week to come. Demand follows a forecast, and what is short is lost."""
    n, tank = len(action), np.minimum(state["tank"] + state["coming"], 60)
    sold = np.minimum(tank, state["forecast"] * rng.gamma(8, 1 / 8, n))
    profit = 3 * sold - 6 * action * state["cost"] - 4 * (action > 0) - 0.15 * (tank - sold)
    following = {
        "tank": (tank - sold).round(1),
        "coming": 6 * action,
        "forecast": (0.8 * state["forecast"] + rng.gamma(4, 0.5, n)).round(1),
        "cost": rng.uniform(1, 1.8, n).round(2),
    }
    return following, profit, np.zeros(n, bool)


def _new_depots(n: int, rng: Any) -> State:
    tank, forecast, cost = rng.uniform([0, 7, 1], [25, 13, 1.8], (n, 3)).round(1).T
    return {"tank": tank, "coming": np.zeros(n, int), "forecast": forecast, "cost": cost}


DEPOT = Simulator(
    *("depot", ("0", "6", "12", "18", "24"), 0.9, 26, _new_depots, _depot_week),
    good=lambda s: np.where(s["tank"] + s["coming"] < 2.2 * s["forecast"], 3, 0),
    poor=lambda s: np.where(s["tank"] < 8, 2, 1),
)


def _clinic_hour(state: State, action: Any, rng: Any) -> tuple[State, Any, Any]:
    """A clinic may turn walk-ins away or call in a locum. Those who wait may give up."""
    waiting, rush, luck = state["waiting"], state["rush"] == "yes", rng.random((19, len(action)))
    seen = np.minimum(waiting, (luck[:4] < np.where(action == 2, 0.85, 0.5)).sum(axis=0))
    gone = ((luck[4:14] < 0.08) & (np.arange(10)[:, None] < waiting - seen)).sum(axis=0)
    come = (luck[14:18] < np.where(rush, 0.85, 0.4) * np.where(action == 1, 0.4, 1)).sum(axis=0)
    following = {
        "waiting": np.minimum(waiting - seen - gone + come, 10),
        "rush": np.where(rush ^ (luck[18] < 0.2), "yes", "no"),
    }
    income = 10.0 * seen - 12 * gone - 0.5 * waiting - 8 * (action == 2)
    return following, income, np.zeros(len(action), bool)


CLINIC = Simulator(
    *("clinic", ("open", "booked only", "locum"), 0.9, 24),
    lambda n, rng: {"waiting": rng.integers(0, 5, n), "rush": np.full(n, "no")},
    _clinic_hour,
    good=lambda s: np.where(s["waiting"] > 3, 2, 0),
    poor=lambda s: np.where(s["waiting"] > 5, 2, 1 * (s["rush"] == "yes")),
)


def _new_kilns(n: int, rng: Any) -> State:
    core, shell, feed = rng.normal([0, 0, 0], [1.2, 1, 0.6], (n, 3)).T
    return {"core": core, "shell": shell, "feed": feed}


def _kiln_minute(state: State, action: Any, rng: Any) -> tuple[State, Any, Any]:
    """The burner heats the shell, and the shell the core. A core that overheats ends the batch."""
    n, core, shell = len(action), state["core"], state["shell"]
    following = {
        "core": core + 0.25 * (shell - core) - 0.15 * state["feed"] + rng.normal(0, 0.1, n),
        "shell": 0.85 * shell + 0.6 * (action - 1) + rng.normal(0, 0.2, n),
        "feed": 0.9 * state["feed"] + rng.normal(0, 0.3, n),
    }
    quality = 5 * np.exp(-((core - 0.8) ** 2) / 2) - 0.4 * action + rng.normal(0, 1, n)
    return following, quality, rng.random(n) < sigmoid(3 * (core - 3))


KILN = Simulator(
    *("kiln", ("off", "low", "high"), 0.93, 30, _new_kilns, _kiln_minute),
    good=lambda s: np.digitize(s["core"] + s["shell"], [2.2, 0.8]),
    poor=lambda s: np.where(s["core"] < 0, 2, np.where(s["core"] > 1, 0, 1)),
)

SIMULATORS = (PLAYERS, DEPOT, CLINIC, WARD, KILN, DEBTS)
