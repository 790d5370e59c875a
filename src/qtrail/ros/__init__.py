"""ROS 2 nodes. The world that drives a robot is in `qtrail.worlds.robot`."""
