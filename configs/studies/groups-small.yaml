# zeroeggs ablate groups-small DATASET --out studies/small
# Leaves out each group of loss terms from a small model, for a few minutes of data at 30 fps.
# Hardware: one CPU core. Cost: 27 runs of 600 steps, about 45 minutes.
config: small
set:
  model.hidden_size: 128
  training.steps: 600
  training.decay_every: 30
  training.checkpoint_every: 200
  loss.kl_midpoint: 150
  loss.kl_steepness: 0.05
seeds: 3
variants:
  no position: {drop: position}
  no rotation: {drop: rotation}
  no velocity: {drop: velocity}
  no differences: {drop: differences}
  no facing: {drop: facing}
  no KL: {drop: kl}
  pooled speech: {set: {model.speech_normalisation: pooled}}
  other streams: {stream: 1}
