# zeroeggs ablate groups-paper DATASET --out studies/paper
# Leaves out each group of the paper's loss terms at the paper's size, for the whole ZEGGS corpus. It has not been run.
# Hardware: accelerators, one per run. Cost: 45 runs of 120,000 steps at about 1 TFLOP; --dry-run gives the time.
config: paper
seeds: 5
variants:
  no position: {drop: position}
  no rotation: {drop: rotation}
  no velocity: {drop: velocity}
  no differences: {drop: differences}
  no facing: {drop: facing}
  no KL: {drop: kl}
  pooled speech: {set: {model.speech_normalisation: pooled}}
  other streams: {stream: 1}
