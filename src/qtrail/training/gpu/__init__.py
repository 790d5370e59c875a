"""Training on an NVIDIA card, one run a thread."""
