"""A wheeled robot that must reach a goal: simulated by ir-sim, or at the far end of ROS 2."""
