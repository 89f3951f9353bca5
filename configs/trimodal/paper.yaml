# zeroeggs trimodal train DATASET --out RUN --set model.word_vectors=crawl-300d-2M-subword.vec
# Yoon et al.'s model and schedule. They train for 100 epochs of the TED corpus, and `train` says how many a run has.
# Hardware: one accelerator. Cost: about 0.3 TFLOP per step; docs/performance.md has the measured time.
# Every setting has its default, which docs/trimodal.md lists.
training:
  steps: 150000
