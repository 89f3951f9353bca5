# zeroeggs transition train DATASET --out RUN --config small
# A narrow, guided model that learns LAFAN1 on a CPU.
# Hardware: one CPU core. Cost: about 17 minutes.
model:
  guided: true
  latent_size: 16
  manifold_size: 96
  gate_size: 32
  experts: 4
  encoder_size: 128
  code_size: 64
  lstm_size: 192
  head_sizes: [192, 128]
batches:
  size: 16
training:
  steps: 10000
  manifold_steps: [2000, 1000]
  manifold_rate: 2.0e-3
  learning_rate: 2.0e-3
  optimiser: adam
  betas: [0.9, 0.99]
  clip_norm: 1.0
  warmup_steps: 50
  decay: 0.9
  decay_every: 250
  log_every: 200
  checkpoint_every: 2000
  validation_batches: 32
