"""Audio files and speech features. Knows no model."""
