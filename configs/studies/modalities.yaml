# zeroeggs ablate modalities DATASET --out studies/modalities
# What each of the trimodal model's three inputs adds, with the small model. It needs word timings.
# Hardware: two CPU cores. Cost: 12 runs of 1,000 steps, about 25 minutes.
system: trimodal
config: small
variants:
  no text: {set: {model.text: false}}
  no audio: {set: {model.audio: false}}
  no speaker: {set: {model.speaker: false}}
