"""Speed, memory and trial efficiency, each measured beside its peer in one run."""
