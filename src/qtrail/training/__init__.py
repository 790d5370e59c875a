"""The one resumable loop, and what drives it."""
