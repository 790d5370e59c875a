# A wall across the room, with one opening.
world: {width: 2.8, height: 2.8, offset: [-0.5, -0.5], step_time: 0.2}

robot:  # The size, speeds and lidar range of a TurtleBot3 Burger.
  - kinematics: {name: diff}
    shape: {name: circle, radius: 0.105}
    vel_min: [-0.22, -2.84]
    vel_max: [0.22, 2.84]
    state: [0, 0, 0]
    goal: [1.8, 1.8, 0]
    goal_threshold: 0.25
    sensors:
      - {name: lidar2d, number: 36, angle_range: 6.108652, range_min: 0.12, range_max: 3.5}

obstacle:
  - shape:
      name: linestring
      vertices: [[-0.5, -0.5], [2.3, -0.5], [2.3, 2.3], [-0.5, 2.3], [-0.5, -0.5]]
    state: [0, 0, 0]
  - {shape: {name: rectangle, length: 0.2, width: 1.2}, state: [1.0, 0.1, 0]}
  - {shape: {name: rectangle, length: 0.2, width: 0.6}, state: [1.0, 2.0, 0]}
