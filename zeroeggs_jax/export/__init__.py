"""Writing clips for people and for other programs."""
