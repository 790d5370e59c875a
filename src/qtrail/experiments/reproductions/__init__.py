"""Known results, run again: each gives its figures beside the source's, and its curves."""
