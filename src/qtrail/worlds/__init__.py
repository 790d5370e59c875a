"""Decision problems: one file a world."""
