# zeroeggs trimodal train DATASET --out RUN --config short
batches:
  size: 16
  stride: 1
  reject: false
  unknown_probability: 0.3
loss:
  warmup_epochs: 1
training:
  steps: 750
  log_every: 50
  checkpoint_every: 250
  validation_batches: 1
