# Four round pillars.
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
  - {shape: {name: circle, radius: 0.1}, state: [0.5, 0.5, 0]}
  - {shape: {name: circle, radius: 0.1}, state: [1.3, 0.5, 0]}
  - {shape: {name: circle, radius: 0.1}, state: [0.5, 1.3, 0]}
  - {shape: {name: circle, radius: 0.1}, state: [1.3, 1.3, 0]}
