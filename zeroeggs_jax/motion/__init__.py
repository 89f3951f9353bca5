"""Skeletons, clips and their mathematics. Knows no model."""
