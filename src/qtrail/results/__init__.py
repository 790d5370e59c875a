"""What users get back: policies, solutions, runs and evaluations."""
