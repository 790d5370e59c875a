"""Gymnasium in both directions: its environments as worlds, and worlds as its environments."""
