# zeroeggs ablate examples/loss_term/study.yaml demo/dataset --out studies/foot_contact
# Does a foot-contact term stop feet from sliding? The baseline has it at weight 0, so all runs share one program.
# Hardware: one CPU core. Cost: 9 runs of 600 steps, about 10 minutes.
config: demo
set:
  training.steps: 600
  training.decay_every: 24
  training.checkpoint_every: 200
  loss.kl_midpoint: 150
  loss.custom.foot_contact: {function: foot_contact.py:foot_contact, weight: 0}
primary: [foot_sliding]
variants:
  contact: {sweep: {loss.custom.foot_contact.weight: [0.1, 1]}}
