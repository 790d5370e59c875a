"""qtrail serve-room"""

import sys
from contextlib import suppress
from typing import Annotated

from typer import Argument, Option


def serve_room(
    room: Annotated[
        str, Argument(metavar="ROOM", help="boxes, pillars, doorway, or an ir-sim YAML file.")
    ] = "boxes",
    options: Annotated[
        list[str] | None,
        Option(
            "--option",
            metavar="NAME=VALUE",
            help="lock_step, noise, period, stamped, cmd_topic, odom_topic, scan_topic or "
            "reset_service.",
        ),
    ] = None,
) -> None:
    """Serve a simulated robot over ROS 2, for the world "ros"."""
    from qtrail.api.agents import assignments
    from qtrail.ros.room_node import Served, serve
    from qtrail.worlds.robot.room import Room

    served = Served.create(assignments(options or ()))
    pace = "lock-step" if served.lock_step else "real time"
    with suppress(KeyboardInterrupt):
        serve(
            Room.read(room),
            served,
            lambda: print(f"Serving {room} in {pace}. Ctrl-C stops it.", file=sys.stderr),
        )
