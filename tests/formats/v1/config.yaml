batches:
  example_frames:
  - 6
  - 6
  mirror: true
  size: 2
  source: auto
  speed_probability: 0.5
  speed_range:
  - 0.9
  - 1.1
  window: 6
dataset:
  fps: null
  tail_share: 0.2
  validation_share: 0.1
loss:
  kl_midpoint: 300.0
  kl_steepness: 0.03
  weights:
    facing: 10.0
    kl: 0.2
    local_angular_velocity: 7.0
    local_position: 15.0
    local_position_delta: 7.0
    local_rotation: 15.0
    local_rotation_delta: 8.0
    local_velocity: 10.0
    root_angular_velocity: 5.0
    root_position: 0.1
    root_rotation: 10.0
    root_velocity: 0.1
    world_angular_velocity: 1.25
    world_position: 0.1
    world_position_delta: 0.06
    world_rotation: 3.0
    world_rotation_delta: 1.25
    world_velocity: 0.06
model:
  conditioning: example
  facing: direction
  hidden_size: 4
  pull_seconds: 3.0
  speech_context_kernel: 31
  speech_hidden_size: 2
  speech_kernel: 3
  speech_normalisation: per_channel
  speech_size: 2
  style_hidden_size: 4
  style_size: 4
rig:
  centimetres_per_unit: null
  chest: null
  head: null
  head_forward: null
  hips: null
  hips_forward: null
  pairs: {}
  up: null
training:
  accumulation: 1
  checkpoint_every: 250
  clip_norm: null
  decay: 0.9
  decay_every: 50
  epsilon: 1.0e-05
  learning_rate: 0.002
  log_every: 50
  optimiser: adam
  precision: float32
  reference_batch: null
  rematerialise: false
  seed: 0
  steps: 1000
  validation_batches: 1
  warmup_steps: 0
