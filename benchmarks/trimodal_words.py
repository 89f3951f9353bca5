"""Does the trimodal model learn a word's gesture and its speakers? `python -m benchmarks.trimodal_words DIR`"""

import sys
from pathlib import Path

import numpy as np

from benchmarks import worded_corpus as worded
from benchmarks.timing import print_header, print_row, run_process
from benchmarks.trimodal_seams import seam_speeds
from zeroeggs_jax import TrimodalGenerator

SECONDS = 240


def main(folder: Path) -> None:
    zeroeggs = ["-m", "zeroeggs_jax"]
    run_process([*zeroeggs, "prepare", worded.write_worded_corpus(folder / "corpus", 120), "--out", folder / "dataset"])
    for run, text in (("with", "true"), ("without", "false")):
        flags = ["--config", "small", "--set", f"model.text={text}"]
        run_process([*zeroeggs, "trimodal", "train", folder / "dataset", "--out", folder / run, *flags])
    waveform, words = worded.sentence(SECONDS, seed=1000)
    hearing, deaf = (TrimodalGenerator(folder / run) for run in ("with", "without"))
    performers = {
        "The corpus's rule": lambda speaker: worded.performance(words, SECONDS, speaker),
        "The model": lambda speaker: hearing.generate(waveform, words, speaker=speaker, temperature=0),
        "The model, given no words": lambda speaker: hearing.generate(waveform, [], speaker=speaker, temperature=0),
        "Trained with text off": lambda speaker: deaf.generate(waveform, words, speaker=speaker, temperature=0),
    }
    print_header(
        "motion",
        "lift after the word, cm",
        *(f"left hand of {name}, cm" for name in worded.ELBOW_BENDS),
        "cm/s at seams, and inside",
    )
    for label, perform in performers.items():
        clips = [perform(speaker) for speaker in worded.ELBOW_BENDS]
        heights = (f"{worded.hand_height(clip, 'Left').mean():.1f}" for clip in clips)
        lift = np.mean([worded.lift(clip, words) for clip in clips])
        at, inside = np.concatenate([seam_speeds(clip) for clip in clips]).mean(axis=0)
        print_row(label, f"{lift:.1f}", *heights, f"{at:.1f}, {inside:.1f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
