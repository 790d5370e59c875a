"""The parts of bench_trials: its rows, their measures and the rivals' tuning."""
