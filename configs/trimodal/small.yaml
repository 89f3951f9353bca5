# zeroeggs trimodal train DATASET --out RUN --config small
# A narrow model, for trials and studies.
# Hardware: one CPU core. Cost: about 2 minutes.
extends: short
model:
  word_size: 32
  text_size: 32
  audio_sizes: [4, 8, 16]
  hidden_size: 64
  layers: 2
  discriminator_size: 16
batches:
  unknown_probability: 0.02
loss:
  warmup_epochs: 0.5
training:
  steps: 1000
  learning_rate: 3.0e-3
  discriminator_rate: 6.0e-4
  decay: 0.8
  decay_every: 100
  checkpoint_every: 500
  log_every: 100
