"""robot-room as users meet it: their own files, listing, training, saving and playing."""

import sys
from pathlib import Path

import numpy as np
import pytest
import rich
import yaml
from PIL import Image
from support import run_python

import qtrail as qt
from qtrail.worlds.robot import room as room_module

pytestmark = pytest.mark.filterwarnings("ignore::qtrail.QtrailWarning")

ROBOT = {
    "kinematics": {"name": "diff"},
    "shape": {"name": "circle", "radius": 0.2},
    "state": [1, 1, 0],
    "goal": [6, 1, 0],
    "sensors": [{"type": "lidar2d", "number": 40}],
}
DISC = {"shape": {"name": "circle", "radius": 0.5}, "state": [4, 1, 0]}


def write_room(folder, robot=None, world=None, **blocks):
    document = {
        "world": {"width": 7, "height": 3.5} | (world or {}),
        "robot": ROBOT | (robot or {}),
    }
    (path := folder / "room.yaml").write_text(yaml.safe_dump(document | blocks))
    return path


def drive_east(world):
    """Where the episode ends, and whether at the goal."""
    env = world.make()
    env.reset(seed=0)
    while not (step := env.step(0))[2]:
        pass
    return step[0]["pose"][0], step[4]["is_success"]


def test_a_users_room(tmp_path):
    assert drive_east(qt.world(write_room(tmp_path))) == (pytest.approx(6), True)
    # The disc begins at 3.5, and the clearance is the radius and two periods at 1 m/s.
    x, arrived = drive_east(qt.world("robot-room", room=write_room(tmp_path, obstacle=[DISC])))
    assert (x, arrived) == (pytest.approx(3.15, abs=0.06), False)


@pytest.mark.parametrize("acce", [[0.3, 0.5], [2, 6]])
def test_a_robot_that_is_slow_to_brake_still_ends_each_motion_in_place(tmp_path, acce):
    sluggish = {"acce": acce, "vel_min": [0, -2], "vel_max": [1, 2]}
    env = qt.world(write_room(tmp_path, robot=sluggish)).make()
    env.reset()
    steps = [env.step(action) for action in (0, 1, 0, 1, 0, 1, 0, 1)]  # Around a square.
    assert not any(step[2] for step in steps)
    corners = [step[0]["pose"][:2] for step in steps[::2]]
    np.testing.assert_allclose(corners, [[1.5, 1], [1.5, 1.5], [1, 1.5], [1, 1]], atol=0.1)


def test_a_slow_motion_is_never_taken_for_a_collision(tmp_path):
    env = qt.world(write_room(tmp_path, robot={"vel_min": [0, -0.5], "vel_max": [1, 6]})).make()
    env.reset()
    assert [env.step(turn)[4]["collided"] for turn in (1, 2)] == [False, False]
    with pytest.raises(qt.QtrailError, match=r"max_speed can be at most 0\.22"):
        qt.world("robot-room", max_speed=2)


def test_a_moving_obstacle_moves(tmp_path):
    leaving = DISC | {"kinematics": {"name": "omni"}, "behavior": {"name": "dash"}, "goal": [4, 3]}
    assert drive_east(qt.world(write_room(tmp_path, obstacle=[leaving])))[1]


def test_a_map_is_found_beside_its_room(tmp_path):
    floor = np.full((35, 70), 255, np.uint8)
    floor[:, 40:43] = 0
    Image.fromarray(floor).save(tmp_path / "floor.png")
    world = qt.world(write_room(tmp_path, world={"obstacle_map": "floor.png"}))
    assert drive_east(world) == (pytest.approx(3.65, abs=0.11), False)
    assert "".join(world.board.tiles(0)[0]).count("#") in (2, 3)


def test_random_obstacles_lie_alike_in_every_run(tmp_path):
    scattered = {"number": 3, "shape": DISC["shape"], "distribution": {"name": "random"}}
    world = qt.world(write_room(tmp_path, obstacle=[scattered]))
    assert world.make().robot.obstacles() == world.make().robot.obstacles()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"robot": {"sensors": []}}, "needs a lidar"),
        ({"robot": {"goal": None}}, "needs a goal"),
        ({"robot": {"goal": [[2, 2], [6, 1]]}}, "one goal"),
        ({"robot": {"number": 2}}, "exactly one robot"),
        ({"robot": {"kinematics": {"name": "acker"}}}, "name: diff"),
        ({"robot": {"goal": [60, 1]}}, "goal .* outside the area"),
        ({"robot": {"goal": [1.1, 1]}}, "starts at its goal"),
        ({"robot": {"vel_max": [0, 1]}}, "vel_max"),
        ({"robot": {"vel_min": [0, 0]}}, "vel_min"),
        ({"robot": {"sensors": [{"name": "lidar2d", "number": 10**9}]}}, "4,096 beams"),
        ({"robot": {"shape": {"name": "blob"}}}, "blob"),
        ({"obstacle": [DISC | {"number": 10**9}]}, "1,000 obstacles"),
        ({"obstacles": [DISC]}, "Did you mean 'obstacle'"),
        ({"obstacle": [DISC | {"state": [1.5, 1, 0]}]}, "nearer to an obstacle"),
        ({"world": {"obstacle_map": {"name": "perlin", "resolution": 1e-5}}}, "obstacle_map"),
    ],
)
def test_a_faulty_room_is_refused(tmp_path, changes, message):
    with pytest.raises(qt.QtrailError, match=message):
        qt.world(write_room(tmp_path, **changes))


@pytest.mark.parametrize("text", ["", "[1, 2]", "robot: {", "robot: 3", "!!python/name:os.getcwd"])
def test_a_file_that_is_no_room_is_refused(tmp_path, text):
    (tmp_path / "room.yml").write_text(text)
    with pytest.raises(qt.QtrailError, match="Cannot use the room"):
        qt.world(tmp_path / "room.yml")


def test_a_misspelt_key_is_pointed_out(tmp_path):
    with pytest.warns(qt.QtrailWarning, match="goal_treshold"):
        qt.world(write_room(tmp_path, robot={"goal_treshold": 1}))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"room": "pilars"}, "Did you mean 'pillars'"),
        ({"room": "missing.yaml"}, "No such file"),
        ({"goal": 3}, r"goal must be \[x, y\]"),
        ({"goal": [1, "nan"]}, "goal must be a number"),
        ({"area": [1, 1, 0, 0]}, "area must be"),
        ({"cell": 1e-4}, "larger cell"),
        ({"max_speed": 1e-9}, "control periods"),
    ],
)
def test_faulty_options_are_refused(options, message):
    with pytest.raises(qt.QtrailError, match=message):
        qt.world("robot-room", **options)


def test_without_ir_sim_the_message_names_the_extra(monkeypatch):
    room_module._irsim.cache_clear()
    monkeypatch.setitem(sys.modules, "irsim", None)
    with pytest.raises(qt.QtrailError, match=r"\.\[robot\]"):
        qt.world("robot-room")


def test_listing_imports_no_simulator_and_the_simulator_leaves_no_trace(tmp_path):
    script = """
import sys, matplotlib, qtrail as qt
assert {"robot-room", "ros"} <= {world["name"] for world in qt.catalog()["worlds"]}
assert not {"irsim", "rclpy", "shapely"} & set(sys.modules)
matplotlib.use("svg")
robot = qt.world("robot-room", noise=0.1).make().robot
robot.reset(0)
while robot.drive(9, 0).scan.nearest: pass
robot.close()
assert matplotlib.get_backend() == "svg"
"""
    source = {"PYTHONPATH": str(Path(qt.__file__).parents[1])}
    done = run_python("-c", script, cwd=tmp_path, env=source)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    assert not list(tmp_path.iterdir())


@pytest.fixture(scope="module")
def brain():
    return qt.train("robot-room", "brain", episodes=50)


def test_the_brain_succeeds_in_most_of_its_first_50_episodes(brain):
    assert brain.success_rate >= 0.5


def test_the_terminal_shows_every_heading_and_only_the_start_of_the_table(brain, capsys):
    rich.print(brain[0].tables_view())
    shown = capsys.readouterr().out
    assert all(f"facing {way}" in shown for way in ("east", "north", "west", "south"))
    assert shown.count("pose=") == shown.count("pose=(0, 0, ") == 4


@pytest.mark.parametrize("agent", ["tile-q", "dqn"])
def test_a_model_that_went_on_in_a_room_of_another_size_still_loads(agent, tmp_path):
    before = qt.train(qt.world("robot-room", cell=0.25), agent, steps=10)
    after = qt.train("robot-room", before, steps=10, out=tmp_path / "m")[0]
    seen = {"lidar": [0.5] * 12, "goal": [1, 1]}
    assert qt.load(tmp_path / "m").q_at(seen).tolist() == after.q_at(seen).tolist()


def test_collisions_are_reported(tmp_path):
    # In a single lane with a disc in it, every episode ends in a collision.
    world = qt.world(
        write_room(tmp_path, obstacle=[DISC]), step_limit=999, area=[0.75, 0.75, 7, 1.25]
    )
    assert qt.compare(world, "brain", episodes=3, seeds=1).summary()["agents"][0]["collisions"] == 3


def test_a_saved_policy_plays_as_a_gif_of_the_room(brain, tmp_path):
    brain[0].save(tmp_path / "brain.qtrail")
    playback = qt.play(tmp_path / "brain.qtrail", "robot-room")
    assert playback.episode.succeeded
    playback.save(tmp_path / "robot.gif")
    with Image.open(tmp_path / "robot.gif") as gif:
        assert gif.n_frames == len(playback.episode.steps) + 1
        red, _, blue = gif.convert("RGB").getpixel((75, 339))  # Where the robot starts.
    assert blue - red > 100


@pytest.mark.parametrize(
    ("options", "message"), [({"cell": 0.1}, "states differ"), ({"room": "doorway"}, "another map")]
)
def test_a_table_is_refused_where_it_would_mislead(brain, options, message):
    with pytest.raises(qt.QtrailError, match=message):
        qt.evaluate(brain, qt.world("robot-room", **options))
