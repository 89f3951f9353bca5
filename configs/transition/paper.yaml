# zeroeggs transition train DATASET --out RUN
# Tang et al.'s model: 100,000 steps of the manifold, and 300,000 of the sampler.
# Hardware: one accelerator. Cost: about 0.1 TFLOP per step of the sampler; docs/performance.md has the measured time.
# Every setting has its default, which docs/transitions.md lists.
training:
  steps: 400000
