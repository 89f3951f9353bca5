"""Gesture from words, audio and speaker identity, after Yoon et al."""
