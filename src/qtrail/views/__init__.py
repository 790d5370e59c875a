"""Terminal tables, plots and animations, drawn from worlds and plain arrays."""
