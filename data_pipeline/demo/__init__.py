"""The synthetic demo corpus: a procedural humanoid performs synthetic speech in known styles."""
