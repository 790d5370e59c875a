"""Exact answers from a world's model."""
