"""Learners: one file an algorithm, beside the parts that they share."""
