"""Generating a folder of results: what to make, what is already made, and making the rest."""
