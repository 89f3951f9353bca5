"""Integrated loudness by ITU-R BS.1770, and the gain that levels speech.

It filters by FFT because importing `scipy.signal` takes longer than generating a short line.
"""

from functools import cache

import numpy as np
from jaxtyping import Complex, Float

from zeroeggs_jax.speech.audio import SAMPLE_RATE

TARGET_LUFS = -20.0
SILENCE_LUFS = -55.0  # Anything quieter is room tone, and is not raised to the level of speech.
STEP_SAMPLES = SAMPLE_RATE // 10
FILTER_MEMORY = 2048  # Samples after which the weighting filter's response is below 1e-12.
_STEPS_PER_BLOCK = 4
_FFT_SIZE = 2**15
_ABSOLUTE_GATE_LUFS = -70.0


def levelling_gain(waveform: Float[np.ndarray, " samples"]) -> float:
    """The factor that brings speech to -20 LUFS."""
    return gain_for(integrated_loudness(waveform))


def gain_for(lufs: float) -> float:
    return 10 ** ((TARGET_LUFS - lufs) / 20) if lufs > SILENCE_LUFS else 1.0


def integrated_loudness(waveform: Float[np.ndarray, " samples"]) -> float:
    """LUFS; minus infinity for silence. A clip shorter than one block of 0.4 s is measured whole."""
    energies = step_energies(waveform, np.zeros(FILTER_MEMORY))
    if len(waveform) < _STEPS_PER_BLOCK * STEP_SAMPLES:
        return _lufs(energies.sum() / max(len(waveform), 1))
    return gated_loudness(energies[: round(len(waveform) / STEP_SAMPLES)])


def gated_loudness(energies: Float[np.ndarray, " steps"]) -> float:
    """LUFS over the blocks that are neither silent nor 10 dB below the rest."""
    span = min(_STEPS_PER_BLOCK, len(energies))
    powers = np.convolve(energies, np.ones(span), "valid") / (span * STEP_SAMPLES)
    audible = powers[powers > 10 ** ((_ABSOLUTE_GATE_LUFS + 0.691) / 10)]
    return _lufs(audible[audible > audible.mean() / 10].mean()) if len(audible) else -np.inf


def step_energies(
    waveform: Float[np.ndarray, " samples"], before: Float[np.ndarray, " memory"]
) -> Float[np.ndarray, " steps"]:
    """The K-weighted energy of every 0.1 s, given the samples that came before."""
    stride = (_FFT_SIZE - FILTER_MEMORY) // STEP_SAMPLES * STEP_SAMPLES
    energies = [np.zeros(0)]
    for start in range(0, len(waveform), stride):
        piece = np.concatenate([before, waveform[start : start + stride]], dtype=float)
        weighted = np.fft.irfft(np.fft.rfft(piece, _FFT_SIZE) * _k_weighting())[FILTER_MEMORY : len(piece)]
        energies.append(np.add.reduceat(weighted**2, np.arange(0, len(weighted), STEP_SAMPLES)))
        before = piece[-FILTER_MEMORY:]
    return np.concatenate(energies)


def _lufs(power: float) -> float:
    return float(-0.691 + 10 * np.log10(power)) if power > 0 else -np.inf


@cache
def _k_weighting() -> Complex[np.ndarray, " bins"]:
    """A 4 dB shelf above 1,500 Hz and a high pass at 38 Hz, through the bilinear transform."""
    tangents = np.tan(np.pi * np.fft.rfftfreq(_FFT_SIZE))
    shelf, high_pass = (1j * tangents / np.tan(np.pi * hertz / SAMPLE_RATE) for hertz in (1500, 38))
    lift = 10 ** (4 / 40)
    damping = np.sqrt(2 * lift) * shelf
    return lift * (lift * shelf**2 + damping + 1) / (shelf**2 + damping + lift) * (high_pass / (high_pass + 1)) ** 2
