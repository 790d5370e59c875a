"""The simulators on which the settings of `fit` were chosen."""

from typing import Any

import numpy as np

from benchmarks.logs.simulator import Simulator, State, sigmoid


def _new_customers(n: int, rng: Any) -> State:
    paid = rng.random(n) < 0.3
    return {
        "age_weeks": rng.integers(1, 60, n),
        "spend": np.round(rng.lognormal(2.6 + 0.7 * paid, 0.6), 2),
        "tier": np.where(paid, "paid", "free"),
    }


def _customer_week(state: State, action: Any, rng: Any) -> tuple[State, Any, Any]:
    """An email keeps new customers and annoys old ones. A voucher lifts low spending."""
    age, spend, paid = state["age_weeks"], state["spend"], state["tier"] == "paid"
    n, email, voucher = len(age), action == 1, action == 2
    level = np.log(spend + 0.5)
    risk = -3.1 - 0.6 * (level - 2.7) - 0.5 * paid + 0.8 * np.exp(-age / 12)
    risk += email * np.where(age < 25, -0.7, 0.4) - 0.6 * voucher
    level += 0.1 * (2.6 + 0.7 * paid - level) + 0.15 * voucher * (spend < 15)
    following = state | {
        "age_weeks": age + 1,
        "spend": np.round(np.exp(level + rng.normal(0, 0.22, n)), 2),
    }
    margin = 0.2 * spend - 0.1 * email - voucher * (1.5 + 0.12 * spend) + rng.normal(0, 1, n)
    return following, margin, rng.random(n) < sigmoid(risk)


CUSTOMERS = Simulator(
    *("customers", ("none", "email", "voucher"), 0.95, 26, _new_customers, _customer_week),
    good=lambda s: np.where(s["spend"] < 10, 2, np.where(s["age_weeks"] < 25, 1, 0)),
    poor=lambda s: np.where(s["spend"] > 40, 2, np.where(s["age_weeks"] > 40, 1, 0)),
)


def _shop_day(state: State, action: Any, rng: Any) -> tuple[State, Any, Any]:
    stock, order = state["stock"], 5 * action
    sold = np.minimum(stock, rng.poisson(5, len(stock)))
    profit = 9.0 * sold - 2 * order - 12 * (order > 0) - 0.5 * (stock - sold)
    return {"stock": np.minimum(stock - sold + order, 40)}, profit, np.zeros(len(stock), bool)


STOCK = Simulator(
    *("stock", ("0", "5", "10", "15", "20"), 0.95, 30),
    *(lambda n, rng: {"stock": rng.integers(0, 21, n)}, _shop_day),
    good=lambda s: np.where(s["stock"] <= 10, 3, 0),
    poor=lambda s: np.where(s["stock"] <= 6, 1, 0),
)


def _new_machines(n: int, rng: Any) -> State:
    wear = rng.uniform(0, 0.6, n)
    return {"wear": wear, "load": rng.uniform(0.5, 1.5, n), "humidity": rng.normal(50, 10, n)}


def _machine_shift(state: State, action: Any, rng: Any) -> tuple[State, Any, Any]:
    """Running slowly spares the machine. A service or a breakdown renews it. Humidity is idle."""
    wear, load, n = state["wear"], state["load"], len(action)
    speed = np.array([1.0, 0.7, 0.0])[action]
    broke = rng.random(n) < speed**2 * sigmoid(8 * (wear * load - 1.1))
    output = 10 * load * speed * (1 - 0.3 * wear) - 25 * broke - 4 * (action == 2)
    worn = wear + rng.gamma(2, 0.05, n) * load * speed**2
    following = {
        "wear": np.where(broke | (action == 2), 0.0, worn) + rng.uniform(0, 0.02, n),
        "load": np.clip(load + rng.normal(0, 0.08, n), 0.5, 1.5),
        "humidity": rng.normal(50, 10, n),
    }
    return following, output, np.zeros(n, bool)


MACHINES = Simulator(
    *("machines", ("run", "slow", "service"), 0.9, 30, _new_machines, _machine_shift),
    good=lambda s: np.where(s["wear"] + 0.5 * s["load"] > 1.35, 2, 0),
    poor=lambda s: np.where(s["wear"] > 1.3, 2, np.where(s["load"] > 1.1, 1, 0)),
)


def _desk_minute(state: State, action: Any, rng: Any) -> tuple[State, Any, Any]:
    """One desk serves either of two queues, or both with a helper who is paid."""
    urgent, routine = state["urgent"], state["routine"]
    luck = rng.random((4, len(action)))
    first = (urgent > 0) & (action != 1) & (luck[0] < 0.7)
    second = (routine > 0) & (action != 0) & (luck[1] < 0.8)
    following = {
        "urgent": np.minimum(urgent - first + (luck[2] < 0.3), 6),
        "routine": np.minimum(routine - second + (luck[3] < 0.4), 6),
    }
    profit = 14.0 * first + 8 * second - 1.2 * urgent - 0.4 * routine - 3 * (action == 2)
    return following, profit, np.zeros(len(action), bool)


QUEUES = Simulator(
    *("queues", ("urgent", "routine", "both"), 0.95, 40),
    lambda n, rng: {"urgent": rng.integers(0, 4, n), "routine": rng.integers(0, 4, n)},
    _desk_minute,
    good=lambda s: np.where(s["urgent"] == 0, 1, np.where(s["routine"] > 1, 2, 0)),
    poor=lambda s: np.where(s["routine"] > 0, 1, 0),
)


def _new_patients(n: int, rng: Any) -> State:
    return {
        "severity": rng.uniform(2, 7, n),
        "toxicity": rng.uniform(0, 1, n),
        "age": np.where(rng.random(n) < 0.1, np.nan, rng.uniform(25, 90, n).round()),
        "marker": np.where(rng.random(n) < 0.4, "positive", "negative"),
    }


def _patient_visit(state: State, dose: Any, rng: Any) -> tuple[State, Any, Any]:
    """A dose works better with the marker, and builds up faster in the old. Recovery pays 1."""
    n, age = len(dose), np.nan_to_num(state["age"], nan=60)
    effect = np.where(state["marker"] == "positive", 0.7, 0.35) * dose
    severity = state["severity"] + 0.15 - effect + rng.normal(0, 0.7, n)
    toxicity = 0.7 * state["toxicity"] + 0.5 * dose**1.5 * age / 60 + rng.uniform(0, 0.2, n)
    died = rng.random(n) < sigmoid(-7 + 0.55 * severity) + sigmoid(-7.5 + 1.3 * toxicity)
    recovered = ~died & (severity < 1)
    following = state | {"severity": np.clip(severity, 0, 12), "toxicity": toxicity}
    return following, recovered.astype(float), died | recovered


TREATMENT = Simulator(
    *("treatment", ("wait", "low", "high"), 1.0, 40, _new_patients, _patient_visit),
    good=lambda s: np.where(s["toxicity"] < 2.2, 2, 1),
    poor=lambda s: np.where(s["severity"] > 5, 2, np.where(s["severity"] > 3, 1, 0)),
)


def _drone_moment(state: State, action: Any, rng: Any) -> tuple[State, Any, Any]:
    """Hold a position in a shifting wind. Drifting out of range ends the flight."""
    n, push = len(action), action - 1
    speed = 0.95 * state["speed"] + 0.25 * push + 0.1 * state["wind"] + rng.normal(0, 0.05, n)
    position = state["position"] + 0.4 * speed
    wind = 0.9 * state["wind"] + rng.normal(0, 0.3, n)
    reward = np.exp(-(position**2)) - 0.05 * np.abs(push)
    return {"position": position, "speed": speed, "wind": wind}, reward, np.abs(position) > 4


def _push_against(error: Any, dead_zone: float) -> Any:
    return np.where(error > dead_zone, 0, np.where(error < -dead_zone, 2, 1))


CONTROL = Simulator(
    *("control", ("left", "coast", "right"), 0.9, 30),
    lambda n, rng: dict(
        zip(("position", "speed", "wind"), rng.normal(0, [1, 0.3, 0.7], (n, 3)).T, strict=True)
    ),
    _drone_moment,
    good=lambda s: _push_against(s["position"] + 1.2 * s["speed"] + 0.3 * s["wind"], 0.2),
    poor=lambda s: _push_against(s["position"], 0.8),
)


def _sale_day(state: State, action: Any, rng: Any) -> tuple[State, Any, Any]:
    """Sell some seats before a date. A lower price sells more, and what is left is lost."""
    seats, days = state["seats"], state["days"]
    buyers = rng.random((12, len(action))) < np.array([2.2, 1.2, 0.5])[action] / 12
    sold = np.minimum(seats, buyers.sum(axis=0))
    following = {"seats": seats - sold, "days": np.maximum(days - 1, 0)}
    return following, np.array([10.0, 16, 24])[action] * sold, (seats == sold) | (days <= 1)


PRICING = Simulator(
    *("pricing", ("low", "middle", "high"), 1.0, 8),
    *(lambda n, rng: {"seats": rng.integers(4, 11, n), "days": np.full(n, 8)}, _sale_day),
    good=lambda s: np.where(s["seats"] > 0.7 * s["days"], 1, 2),
    poor=lambda s: np.where(s["days"] > 3, 0, 1),
)


def _new_fields(n: int, rng: Any) -> State:
    soil = np.array(["clay", "loam", "sand"])[rng.integers(3, size=n)]
    return {"moisture": rng.uniform(0.2, 0.8, n), "heat": rng.normal(24, 5, n), "soil": soil}


def _field_day(state: State, action: Any, rng: Any) -> tuple[State, Any, Any]:
    """Crops grow best in soil that is neither dry nor sodden. Sand drains fastest."""
    moisture, heat, n = state["moisture"], state["heat"], len(action)
    drain = np.select([state["soil"] == "clay", state["soil"] == "loam"], [0.05, 0.1], 0.18)
    rain = rng.exponential(0.15, n) * (rng.random(n) < 0.15)
    wet = moisture * (1 - drain * heat / 24) + 0.09 * action + rain + rng.normal(0, 0.01, n)
    following = state | {"moisture": wet.clip(0, 1), "heat": 4.8 + 0.8 * heat + rng.normal(0, 3, n)}
    growth = 10 * np.exp(-(((moisture - 0.55) / 0.3) ** 2)) - 1.2 * action + rng.normal(0, 2, n)
    return following, growth, np.zeros(n, bool)


IRRIGATION = Simulator(
    *("irrigation", ("off", "drip", "spray"), 0.93, 25, _new_fields, _field_day),
    good=lambda s: np.where(s["moisture"] < 0.35, 2, np.where(s["moisture"] < 0.5, 1, 0)),
    poor=lambda s: np.where(s["heat"] > 27, 2, 0),
)


def _new_visitors(n: int, rng: Any) -> State:
    numbers = ("basket", "loyalty", "haste", "income", "pages", "distance")
    device = np.array(["phone", "desk"])[rng.integers(2, size=n)]
    return dict(zip(numbers, rng.normal(size=(6, n)).round(3), strict=True)) | {"device": device}


def _visit(state: State, action: Any, rng: Any) -> tuple[State, Any, Any]:
    """One offer to each visitor, who buys or leaves. An offer costs some of the margin."""
    pull = (
        0 * state["basket"],
        0.5 - 0.5 * state["income"] - 0.4 * state["loyalty"],
        0.3 + 0.5 * state["distance"] + 0.3 * state["haste"],
        0.2 + 0.6 * (state["device"] == "phone") * state["pages"],
    )
    odds = -0.3 + 0.6 * state["loyalty"] + 0.3 * state["pages"] + np.choose(action, pull)
    margin = 20 + 3 * state["basket"] - np.array([0, 4, 2.5, 1])[action]
    return state, margin * (rng.random(len(action)) < sigmoid(odds)), np.ones(len(action), bool)


OFFERS = Simulator(
    *("offers", ("none", "discount", "delivery", "sample"), 1.0, 1, _new_visitors, _visit),
    good=lambda s: np.where(s["income"] + s["loyalty"] < -1, 1, np.where(s["distance"] > 0, 2, 3)),
    poor=lambda s: np.where(s["loyalty"] > 0.5, 1, 0),
)


def _lesson(state: State, action: Any, rng: Any) -> tuple[State, Any, Any]:
    """Harder work teaches more, if it is within reach. Only passing the course pays."""
    level, week, luck = state["level"], state["week"], rng.random((3, len(action)))
    learns = luck[0] < sigmoid(0.5 * level - 1.1 * action + 0.6) * (0.35 + 0.3 * action)
    leaves = ~learns & (luck[1] < 0.02 * action**2)
    following = {"level": np.minimum(level + learns, 7), "week": np.minimum(week + 1, 6)}
    passes = (week == 6) & ~leaves & (luck[2] < sigmoid(following["level"] - 3.5))
    return following, passes.astype(float), leaves | (week == 6)


TUTORING = Simulator(
    *("tutoring", ("easy", "middling", "hard"), 1.0, 7),
    *(lambda n, rng: {"level": rng.integers(0, 4, n), "week": np.zeros(n, int)}, _lesson),
    good=lambda s: np.where(s["level"] > 1, 1, 0),
    poor=lambda s: np.where(s["week"] > 3, 2, 0),
)


def _room_hour(state: State, action: Any, rng: Any) -> tuple[State, Any, Any]:
    """Keep a room near 21 degrees while it is in use, at a price that wanders."""
    n, inside, outside, price = len(action), state["inside"], state["outside"], state["price"]
    warmed = inside + state["leak"] * (outside - inside) + 0.45 * action + 0.4 * state["sun"]
    following = state | {
        "inside": warmed + rng.normal(0, 0.3, n),
        "outside": 0.8 + 0.9 * outside + rng.normal(0, 1.5, n),
        "price": np.exp(0.7 * np.log(price) + rng.normal(0, 0.25, n)),
        "sun": np.clip(0.7 * state["sun"] + rng.uniform(-0.2, 0.5, n), 0, 1),
        "use": np.where((state["use"] == "busy") ^ (rng.random(n) < 0.15), "busy", "empty"),
    }
    comfort = 10 - (state["use"] == "busy") * np.minimum((inside - 21) ** 2 / 2, 10)
    return following, comfort - 0.5 * price * action + rng.normal(0, 1, n), np.zeros(n, bool)


def _new_rooms(n: int, rng: Any) -> State:
    return {
        "inside": rng.normal(19, 2, n),
        "outside": rng.normal(8, 3.5, n),
        "price": rng.lognormal(0, 0.35, n),
        "sun": rng.uniform(0, 1, n),
        "leak": rng.uniform(0.06, 0.16, n),
        "use": np.where(rng.random(n) < 0.5, "busy", "empty"),
    }


HEATING = Simulator(
    *("heating", tuple("01234567"), 0.9, 24, _new_rooms, _room_hour),
    good=lambda s: np.clip(2 * (20.5 - s["inside"]), 0, 7).astype(int),
    poor=lambda s: np.where(s["inside"] < 18.5, 5, 1),
)


def _new_members(n: int, rng: Any) -> State:
    return {
        "weeks": rng.integers(0, 52, n),
        "visits": rng.gamma(3, 0.8, n).round(2),
        "distance": rng.lognormal(1.2, 0.6, n).round(1),
        "age": rng.integers(18, 75, n),
        "fee": rng.uniform(8, 16, n).round(2),
        "friends": rng.poisson(1, n),
        "plan": np.array(["day", "full", "student"])[rng.integers(3, size=n)],
    }


def _member_week(state: State, action: Any, rng: Any) -> tuple[State, Any, Any]:
    """Each gesture works on one sharply bounded group of a gym's members, and on no one else."""
    n, visits = len(action), state["visits"]
    coached = (action == 1) & (state["weeks"] < 30) & (visits < 2) & (state["age"] > 35)
    hosted = (action == 2) & (state["friends"] > 0) & (state["distance"] < 4)
    risk = 0.03 + 0.06 * (visits < 1.5) + 0.03 * (state["distance"] > 6)
    visits = 0.85 * visits + 0.15 * rng.gamma(1, 2, n) + 0.5 * coached
    bought = 4 * hosted * (state["plan"] != "student") * rng.poisson(0.6, n)
    margin = state["fee"] + bought - np.array([0, 1.2, 0.8])[action] + rng.normal(0, 2, n)
    following = state | {"weeks": state["weeks"] + 1, "visits": visits.round(2)}
    return following, margin, rng.random(n) < risk * np.where(coached, 0.5, 1)


GYM = Simulator(
    *("gym", ("none", "coach", "guest pass"), 0.95, 26, _new_members, _member_week),
    good=lambda s: np.where((s["weeks"] < 30) & (s["visits"] < 2), 1, 2 * (s["friends"] > 0)),
    poor=lambda s: np.where(s["weeks"] < 8, 1, 0),
)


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
    lasting = (rng.random((10, n)) < np.where(call, 0.2, 0.7)) & (np.arange(10)[:, None] < faults)
    following = state | {
        "months": state["months"] + 1,
        "hours": np.exp(use + 2).round(1),
        "faults": lasting.sum(axis=0) + rng.poisson(0.2, n),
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


SIMULATORS = (
    *(CUSTOMERS, STOCK, MACHINES, TREATMENT, CONTROL, QUEUES, PRICING, IRRIGATION),
    *(OFFERS, TUTORING, HEATING, GYM, SUBSCRIBERS, BAKERY, SERVERS, BATTERY),
)
