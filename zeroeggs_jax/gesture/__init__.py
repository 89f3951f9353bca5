"""ZeroEGGS: speech and an example of a style in, gesture out."""
