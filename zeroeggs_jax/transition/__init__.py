"""Motion transitions after Tang et al.: a manifold of leg motion, and a sampler that steers through it."""
