"""Contracts, errors, random numbers, the sparse model and the compile policy."""
