"""Sweeps and studies: tune each agent with equal effort, then judge it on fresh seeds."""
