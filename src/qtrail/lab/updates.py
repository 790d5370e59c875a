"""One step, and which values it changed."""

import numpy as np

from qtrail.lab.accounts import Account, Replay, account_of
from qtrail.lab.desk import Desk
from qtrail.results.runs import Runs
from qtrail.results.trained import Trained

_MOST_MARKED = 400


def explained_step(desk: Desk, at: int, compiled: bool) -> Account | None:
    """Let one pupil take a step, unless it has finished, and say what that did."""
    if (pupil := desk.pupils[at]).finished:
        return None
    world, before = pupil.world, pupil.batch.select(np.array([0]))
    pupil.advance(1, compiled)
    assert pupil.last_step is not None
    step, terminated = pupil.last_step
    desk.lay_out(at, scene := world.scene(pupil.batch.world_state))
    old, new = desk.q(at, Trained(Runs(world, before))).copy(), desk.q(at, pupil.policy)
    over = bool(pupil.count("episodes") > before.ledger["episodes"][0])
    account = account_of(Replay(world, before, pupil.batch.tables, step, terminated, over))
    if scene:  # The page knows only the cells of the layout.
        step = step._replace(state=int(scene.route[-2]), next_state=int(scene.route[-1]))
    changed = np.argwhere(~np.isclose(old, new, rtol=1e-12, atol=0))
    cell = step.state, step.action
    return account | {
        "step": step._asdict(),
        "terminated": terminated,
        "timed_out": over and not terminated,
        "cell": {"old": old[cell], "new": new[cell]},
        # A network moves every value at once, and marking them all would say nothing.
        "changed": [cell]
        if before.agent.reads_numbers and len(changed)
        else changed[:_MOST_MARKED],
        "changes": len(changed),
    }
