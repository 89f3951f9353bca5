"""A synthetic corpus in which one word raises the right hand, and speakers hold their hands differently.

Its sound is noise in bursts that are the same for every word, so only the text tells when the gesture comes.
"""

import json
from pathlib import Path

import numpy as np
import soundfile

from data_pipeline.demo.performer import humanoid
from zeroeggs_jax import Clip, write_bvh
from zeroeggs_jax.motion import rotations
from zeroeggs_jax.motion.features import rigid_clip
from zeroeggs_jax.speech.audio import SAMPLE_RATE

TRIGGER = "sky"
OTHER_WORDS = ["the", "a", "we", "saw", "river", "stone", "under", "green", "went", "home", "and", "slowly"]
ELBOW_BENDS = {"Low": 0.7, "Middle": 1.3, "High": 1.9}  # Radians, for each speaker.
PEAK_SECONDS = 0.4  # After the word's onset.
FPS = 30.0


def sentence(seconds: float, seed: int) -> tuple[np.ndarray, list[tuple[str, float, float]]]:
    """A waveform and its words."""
    random, words, start = np.random.default_rng(seed), [], 0.3
    waveform = np.zeros(round(seconds * SAMPLE_RATE), np.float32)
    while start < seconds - 1:
        rested = all(word != TRIGGER for word, _, _ in words[-3:])
        word = TRIGGER if rested and random.random() < 0.25 else str(random.choice(OTHER_WORDS))
        length = random.uniform(0.2, 0.4)
        burst = np.hanning(round(length * SAMPLE_RATE))
        waveform[round(start * SAMPLE_RATE) :][: len(burst)] = 0.1 * burst * random.standard_normal(len(burst))
        words.append((word, start, start + length))
        start += length + random.uniform(0.02, 0.2)
    return waveform, words


def performance(words: list[tuple[str, float, float]], seconds: float, speaker: str) -> Clip:
    skeleton, time = humanoid(), np.arange(round(seconds * FPS)) / FPS
    onsets = np.array([start for word, start, _ in words if word == TRIGGER])
    raised = (np.sin(np.pi * np.clip((time[:, None] - onsets) / (2 * PEAK_SECONDS), 0, 1)) ** 2).sum(axis=1)
    turns = np.zeros((len(time), len(skeleton), 3))
    for side, sign in (("Left", 1), ("Right", -1)):
        turns[:, skeleton.names.index(f"{side}Arm"), 2] = -1.25 * sign - 1.5 * raised * (side == "Right")
        turns[:, skeleton.names.index(f"{side}ForeArm"), 1] = -sign * ELBOW_BENDS[speaker]
    return rigid_clip(skeleton, FPS, np.tile([0.0, 93, 0], (len(time), 1)), rotations.from_rotation_vector(turns))


def write_worded_corpus(folder: Path, seconds: float) -> Path:
    """A training take and a short validation take for each speaker."""
    rows = ["name,speaker,split"]
    for seed, (speaker, split) in enumerate((s, split) for s in ELBOW_BENDS for split in ("train", "validation")):
        name, length = f"{speaker}_{split}", seconds if split == "train" else 8
        waveform, words = sentence(length, seed)
        write_bvh(folder / f"{name}.bvh", performance(words, length, speaker))
        soundfile.write(folder / f"{name}.wav", waveform, SAMPLE_RATE)
        timed = [{"word": word, "start": start, "end": end} for word, start, end in words]
        (folder / f"{name}.json").write_text(json.dumps({"words": timed}))
        rows.append(f"{name},{speaker},{split}")
    (folder / "takes.csv").write_text("\n".join(rows))
    return folder


def hand_height(clip: Clip, side: str) -> np.ndarray:
    return clip.world_transform(clip.skeleton.names.index(f"{side}Hand"))[0][:, 1]


def lift(clip: Clip, words: list[tuple[str, float, float]]) -> float:
    """Centimetres by which the right hand is higher just after the word than it is on the median frame."""
    peaks = [round((start + PEAK_SECONDS) * clip.fps) for word, start, _ in words if word == TRIGGER]
    height = hand_height(clip, "Right")
    return float(height[peaks].mean() - np.median(height))
