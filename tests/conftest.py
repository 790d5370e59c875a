import os

from hypothesis import HealthCheck, settings

os.environ.setdefault("MPLBACKEND", "agg")

# The same examples on every run. No deadline, since a first call may compile.
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")
