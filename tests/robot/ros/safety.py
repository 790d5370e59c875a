"""What a robot hears when things go wrong. ../test_ros.py runs these."""

import math
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import closing, nullcontext
from types import SimpleNamespace

import pytest
import rclpy
from geometry_msgs.msg import Twist, TwistStamped
from nav_msgs.msg import Odometry
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import qos_profile_sensor_data
from rclpy.task import Future
from rclpy.time import Time
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import LaserScan
from std_srvs.srv import SetBool, Trigger

import qtrail as qt
from qtrail.worlds.robot.ros_robot import RosRobot

assert [name for _, name in socket.if_nameindex()] == ["lo"], "Run these through ../isolated."

pytestmark = pytest.mark.filterwarnings("ignore::qtrail.QtrailWarning")
STOP, TICK = (0.0, 0.0), 0.02
# A quick robot on a wide floor, so that the tests are short and no episode ends early.
QUICK = {"period": 0.08, "max_speed": 1, "max_turn_rate": 8, "cell": 0.2, "area": [-9, -9, 9, 9]}


class Bench:
    """A robot that shares no code with qtrail. Like many, it obeys its last command for ever."""

    def __init__(self, node):
        self.node = node
        self.odometry = node.create_publisher(Odometry, "/odom", qos_profile_sensor_data)
        self.scans = node.create_publisher(LaserScan, "/scan", qos_profile_sensor_data)
        node.create_subscription(Twist, "/cmd_vel", self.hear, 100)
        node.create_subscription(TwistStamped, "/stamped", self.hear_stamped, 100)
        self.clock = node.create_publisher(Clock, "/clock", 1)
        for name in ("/reset_simulation", "/tb3/reset", "/reset_odometry"):
            node.create_service(Trigger, name, self.reset)
        node.create_service(SetBool, "/tb3/motor_power", self.reset)
        node.create_timer(TICK, self.tick)
        self.mend()

    def mend(self):
        self.heard, self.pose, self.ranges = [STOP], [0.0, 0.0, 0.0], [3.0] * 8
        self.fault, self.fails_after, self.resets = None, 0, True
        self.time, self.stamps = None, []  # The time of a simulator, if it is to be one.

    @property
    def moves(self):
        return [command for command in self.heard if command != STOP]

    def hear(self, message):
        self.heard.append((message.linear.x, message.angular.z))

    def hear_stamped(self, message):
        self.stamps.append(message.header.stamp.sec)
        self.hear(message.twist)

    def reset(self, request, response):
        self.pose, self.time = [0.0, 0.0, 0.0], self.time and TICK
        response.success, response.message = self.resets, "wheels off the ground"
        return response

    def tick(self):
        (x, y, heading), (speed, turn_rate) = self.pose, self.heard[-1]
        x, y = x + TICK * speed * math.cos(heading), y + TICK * speed * math.sin(heading)
        self.pose = x, y, heading + TICK * turn_rate
        fault = self.fault if len(self.moves) >= self.fails_after else None
        odometry, scan = Odometry(), LaserScan(angle_increment=0.785, range_min=0.12, range_max=3.5)
        odometry.header.stamp = self.node.get_clock().now().to_msg()
        if self.time is not None:
            self.time += TICK * (fault != "paused")
            self.clock.publish(Clock(clock=(simulated := Time(seconds=self.time).to_msg())))
            if fault != "another's clock":
                odometry.header.stamp = simulated
        if fault != "frozen scan":
            scan.header.stamp = odometry.header.stamp
        place, turn = odometry.pose.pose.position, odometry.pose.pose.orientation
        place.x, place.y = math.nan if fault == "lost" else x, y
        turn.z, turn.w = math.sin(self.pose[2] / 2), math.cos(self.pose[2] / 2)
        scan.ranges = [math.nan] * 8 if fault == "blind" else self.ranges
        if fault != "no odometry":
            self.odometry.publish(odometry)
        if fault != "no scan":
            self.scans.publish(scan)


def eventually(is_so, seconds=5):
    deadline = time.monotonic() + seconds
    while not is_so() and time.monotonic() < deadline:
        time.sleep(0.005)
    return is_so()


@pytest.fixture(scope="module")
def running_bench():
    context = rclpy.Context()
    rclpy.init(context=context, signal_handler_options=rclpy.SignalHandlerOptions.NO)
    bench = Bench(rclpy.create_node("bench", context=context))
    executor = SingleThreadedExecutor(context=context)
    executor.add_node(bench.node)
    thread = threading.Thread(target=executor.spin)
    thread.start()
    yield bench
    executor.shutdown()
    thread.join()
    context.shutdown()


@pytest.fixture
def bench(running_bench):
    running_bench.mend()
    yield running_bench
    assert eventually(lambda: running_bench.heard[-1] == STOP), "It was left moving."


@pytest.mark.parametrize(
    ("fault", "complaint"),
    [
        ("no scan", r"/scan \(its publisher is silent"),
        ("no odometry", r"/odom \(its publisher is silent"),
        ("frozen scan", r"/scan \(its time stamp has stopped"),
        ("blind", r"/scan \(none of its ranges is valid"),
        ("lost", r"/odom \(its pose is not valid"),
    ],
)
def test_bad_data_stops_the_robot_saves_the_model_and_names_the_topic(
    bench, tmp_path, fault, complaint
):
    bench.fault, bench.fails_after = fault, 15
    with pytest.raises(qt.TrainingError, match=complaint):
        qt.train(qt.world("ros", timeout=1, **QUICK), steps=99, out=tmp_path / "model.qtrail")
    assert 15 <= len(bench.moves) <= 17  # A message may have been on its way.
    assert qt.load(tmp_path / "model.qtrail").run.steps > 0


def test_it_stands_still_while_it_waits_for_late_data_and_then_goes_on(bench):
    with closing(qt.world("ros", timeout=60, **QUICK).make()) as env:
        env.reset()
        bench.fault, stood = "no scan", []

        def mend_once_it_stands():
            stood.append(eventually(lambda: bench.moves and bench.heard[-1] == STOP))
            bench.fault = None

        threading.Thread(target=mend_once_it_stands).start()
        observation, _, ended, _, _ = env.step(0)
    assert stood == [True]
    assert not ended
    assert observation["pose"][0] == pytest.approx(0.2, abs=0.1)


def test_it_stands_still_whenever_the_learner_has_control(bench):
    with closing(qt.world("ros", **QUICK).make()) as env:
        env.reset()
        env.step(0)
        assert eventually(lambda: bench.moves and bench.heard[-1] == STOP)


def test_an_exception_in_mid_motion_stops_the_robot_and_saves(bench, tmp_path, monkeypatch):
    drive = RosRobot.drive

    def drive_then_fail(robot, *speeds):
        reading = drive(robot, *speeds)
        return 1 / 0 if len(bench.moves) > 15 else reading

    monkeypatch.setattr(RosRobot, "drive", drive_then_fail)
    with pytest.raises(qt.TrainingError, match="ZeroDivisionError"):
        qt.train(qt.world("ros", **QUICK), steps=99, out=tmp_path / "model.qtrail")
    assert qt.load(tmp_path / "model.qtrail").run.steps > 0


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_cuts_the_motion_short_and_the_model_is_saved(bench, tmp_path, number):
    # Seed 0 turns first. Driving then takes 100 periods, so the signal comes in mid-motion.
    options = [f"--option={name}={value}" for name, value in (QUICK | {"max_speed": 0.025}).items()]
    command = [sys.executable, "-m", "qtrail", "train", "ros"]
    with subprocess.Popen(
        command + options,
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    ) as training:
        is_driving = eventually(lambda: bench.heard[-1][0] > 0, seconds=120)
        sent = len(bench.moves)
        training.send_signal(number)
        said = training.communicate(timeout=60)[1]
    assert is_driving, said
    assert len(bench.moves) <= sent + 5
    assert training.returncode == 130, said
    [saved] = tmp_path.glob("ros-q-learning-*.qtrail")
    assert saved.name in said
    assert qt.load(saved).run.steps > 0


def test_a_comparison_that_fails_keeps_every_agents_model(bench, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    world, reset = qt.world("ros", timeout=1, **QUICK), RosRobot.reset

    def reset_and_doom_the_second(robot, seed):
        if bench.moves:
            bench.fault, bench.fails_after = "no scan", len(bench.moves) + 15
        return reset(robot, seed)

    monkeypatch.setattr(RosRobot, "reset", reset_and_doom_the_second)
    with pytest.raises(qt.TrainingError, match="/scan"):
        qt.compare(world, "q-learning:alpha=0.5,q-learning", steps=12, seeds=1)
    first, second = (qt.load(path).run.steps for path in sorted(tmp_path.glob("*.qtrail")))
    assert first == 12 > second > 0


def test_speeds_are_clamped(bench):
    with closing(qt.world("ros").make()) as env:
        for speeds in ((5, -50), (-math.inf, math.inf), (math.nan, 1)):
            env.robot.drive(*speeds)
    assert eventually(lambda: bench.moves == [(0.22, -2.84), (-0.22, 2.84), (0, 1)])


@pytest.mark.parametrize(
    ("odd", "collides"), [([math.inf, math.nan, 0.0, 0.05, 9.0], False), ([-math.inf], True)]
)
def test_special_ranges_cross_the_wire(bench, odd, collides):
    with closing(qt.world("ros", **QUICK).make()) as env:
        env.reset()
        bench.ranges = [*odd, 3.0]
        assert env.step(0)[4]["collided"] == collides


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"cmd_topic": "/wheels"}, "nothing subscribes to /wheels"),
        ({"scan_topic": "/laser"}, r"/laser \(no publisher"),
        ({"qos": "reliable"}, r"/odom \(.*another QoS"),
        ({"stamped": True}, "/cmd_vel takes no TwistStamped"),
        ({"reset_service": "/again"}, "no service /again"),
        ({"reset_service": "/tb3/reset"}, "/tb3/reset does not move the robot back"),
        ({"reset_service": "/reset_odometry"}, "would shift the goal"),
        ({"reset_service": "/tb3/motor_power"}, "is a std_srvs/srv/SetBool"),
        ({"use_sim_time": True}, "no time has come on /clock"),
        ({"odom_topic": "not a name"}, "not a name"),
    ],
)
def test_wrong_wiring_is_named_and_nothing_moves(bench, options, complaint):
    with pytest.raises(qt.QtrailError, match=complaint):
        qt.train(qt.world("ros", wait=3, **options), steps=5)
    assert not bench.moves


def test_a_refused_reset_ends_training(bench):
    bench.resets = False
    with pytest.raises(qt.TrainingError, match="/reset_simulation said: wheels off the ground"):
        qt.train("ros", steps=5)
    assert not bench.moves


def test_a_reset_that_only_zeroes_the_odometry_is_refused(bench):
    bench.ranges = [1 + beam / 40 for beam in range(40)]  # The view never changes.
    with closing(qt.world("ros", **QUICK).make()) as env:
        env.reset()
        env.step(0)
        with pytest.raises(ConnectionError, match="changed the odometry without moving the robot"):
            env.reset()


@pytest.mark.parametrize(
    ("results", "complaint"),
    [({2: 1}, None), ({2: 0, 0: 1}, None), ({2: 4}, "said: no luck"), ({2: 0, 0: 0}, "no luck")],
)
def test_simulation_interfaces_is_asked_for_poses_first(bench, monkeypatch, results, complaint):
    """There is no wheel of that package, so this client follows its ResetSimulation.srv."""
    scopes, name = [], "/gzserver/reset_simulation"

    class Request(SimpleNamespace):
        SCOPE_DEFAULT, SCOPE_STATE = 0, 2

    def call_async(request):
        scopes.append(request.scope)
        result = SimpleNamespace(result=results[request.scope], error_message="no luck")
        (answer := Future()).set_result(SimpleNamespace(result=result))
        return answer

    def create_client(node, kind, name):
        return SimpleNamespace(
            srv_type=kind, srv_name=name, service_is_ready=lambda: True, call_async=call_async
        )

    package = SimpleNamespace(ResetSimulation=SimpleNamespace(Request=Request))
    offered = [(name, ["simulation_interfaces/srv/ResetSimulation"])]
    monkeypatch.setitem(sys.modules, "simulation_interfaces.srv", package)
    monkeypatch.setattr(rclpy.node.Node, "get_service_names_and_types", lambda node: offered)
    monkeypatch.setattr(rclpy.node.Node, "create_client", create_client)
    with (
        closing(qt.world("ros", reset_service=name).make()) as env,
        pytest.raises(ConnectionError, match=complaint) if complaint else nullcontext(),
    ):
        env.reset()
    assert scopes == list(results)


def test_like_gazebos_turtlebot_it_has_a_clock_stamped_commands_and_no_reset(bench, monkeypatch):
    monkeypatch.setattr(RosRobot, "_services", lambda robot: {})
    bench.time = 1000.0
    with pytest.warns(qt.QtrailWarning, match="drives back"):
        env = qt.world("ros", cmd_topic="/stamped", timeout=10, **QUICK).make()
    with closing(env):
        env.reset()
        for action in (0, 1, 0):
            env.step(action)
        assert bench.pose[:2] == pytest.approx([0.2, 0.2], abs=0.1)
        env.reset()
        x, y, turned = bench.pose
        assert [x, y, math.remainder(turned, math.tau)] == pytest.approx([0, 0, 0], abs=0.1)
    assert 1000 <= bench.stamps[-1] <= bench.time


def test_time_goes_on_after_a_reset_and_a_paused_simulator_is_named(bench):
    bench.time, bench.fault, bench.fails_after = 1000.0, "paused", 15
    with pytest.raises(qt.TrainingError, match="/clock has stood still for 1 s"):
        qt.train(qt.world("ros", timeout=1, **QUICK), steps=99)
    assert len(bench.moves) >= 15


def test_another_simulators_clock_does_not_pace_a_real_robot(bench):
    bench.time, bench.fault = 1000.0, "another's clock"
    with closing(qt.world("ros", cmd_topic="/stamped", **QUICK).make()) as env:
        env.reset()
        env.step(0)
    assert bench.stamps[-1] == pytest.approx(time.time(), abs=60)


def test_it_asks_to_be_placed_and_ctrl_c_ends_the_wait(bench, tmp_path):
    options = [f"--option={name}={value}" for name, value in QUICK.items()]
    command = [sys.executable, "-m", "qtrail", "train", "ros", "--option=reset=ask", *options]
    with subprocess.Popen(
        [*command, "--option=step_limit=2"],
        cwd=tmp_path,
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as training:

        def await_question():
            said = b""
            while b"press Enter" not in said:
                said += (more := training.stderr.read1())
                assert more, said

        await_question()
        assert not bench.moves
        training.stdin.write(b"\n")
        training.stdin.flush()
        await_question()
        training.send_signal(signal.SIGINT)
        assert training.wait(60) == 130
    [saved] = tmp_path.glob("*.qtrail")
    assert qt.load(saved).run.steps == 2


def test_without_a_reset_service_it_starts_where_it_stands(bench):
    bench.pose = [1.0, -2.0, 0.0]
    world = qt.world("ros", reset_service="", start=[1.05, -2], **QUICK)
    with closing(world.make()) as env:
        seen = env.reset()[0]
    assert seen["pose"].tolist() == [1, -2, 0]
    assert world.states.value(world.states.index(seen))["pose"] == pytest.approx([1.05, -2, 0])


def test_two_runs_cannot_share_the_robot(bench):
    with closing(qt.world("ros").make()), pytest.raises(qt.QtrailError, match="Another qtrail run"):
        qt.train("ros", steps=5)
    assert not bench.moves
