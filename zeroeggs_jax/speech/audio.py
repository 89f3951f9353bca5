"""Decoding any audio file, or a video's sound, to mono at 16 kHz."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import av
import numpy as np
import soxr
from jaxtyping import Float

from zeroeggs_jax.errors import UserError

SAMPLE_RATE = 16_000
MAX_HOURS = 4
VIDEO_SUFFIXES = {".mp4", ".mov", ".mkv", ".webm"}
AUDIO_SUFFIXES = {".wav", ".flac", ".ogg", ".opus", ".mp3", ".aif", ".aiff", ".m4a", ".aac", ".wma", *VIDEO_SUFFIXES}
_BLOCK_SAMPLES = 2**16
_MAX_CHANNELS = 64


def read_audio(path: str | Path) -> Float[np.ndarray, " samples"]:
    """The mean of a file's channels at 16 kHz. Its content, not its name, gives its format."""
    with _opened(path) as container:
        stream = container.streams.audio[0]
        declared = float(stream.duration * stream.time_base) if stream.duration and stream.time_base else 0.0
        _require_within_limit(path, declared)
        is_mp4 = "mp4" in container.format.name
        waveform = np.concatenate([np.zeros(0, np.float32), *_resampled(_mono_blocks(container), path)])
    if is_mp4 and 0 < len(waveform) - declared * SAMPLE_RATE < SAMPLE_RATE / 5:
        waveform = waveform[: round(declared * SAMPLE_RATE)]  # AAC pads its last block.
    if not len(waveform):
        raise UserError(f"{path} holds no samples. Export the recording again.")
    if not np.isfinite(waveform).all():
        raise UserError(f"{path} holds samples that are not numbers. Export the recording again.")
    return waveform


@contextmanager
def _opened(path: str | Path) -> Iterator[av.container.InputContainer]:
    try:
        # An open file with no protocols allowed keeps a playlist from naming other files or addresses.
        with open(path, "rb") as file, av.open(file, "r", options={"protocol_whitelist": "none"}) as container:
            if not container.streams.audio:
                raise UserError(f"{path} has no audio track. Give a file with speech in it.")
            yield container
    except (av.FFmpegError, OSError) as error:
        cause = error.strerror or "unknown format"
        raise UserError(f"Cannot read {path} as audio: {cause}. Check the path, or save it as WAV or FLAC.") from None


def _require_within_limit(path: str | Path, seconds: float) -> None:
    if seconds > MAX_HOURS * 3600:
        raise UserError(f"{path} is over the limit of {MAX_HOURS} hours. Split it into shorter files.")


def _mono_blocks(container: av.container.InputContainer) -> Iterator[tuple[np.ndarray, int]]:
    to_float = av.AudioResampler(format="flt", frame_size=_BLOCK_SAMPLES)

    def convert(frame: av.AudioFrame | None) -> Iterator[tuple[np.ndarray, int]]:
        for block in to_float.resample(frame):
            channels = block.to_ndarray().reshape(block.samples, -1).T
            yield np.ascontiguousarray(channels).mean(axis=0), block.rate

    for frame in container.decode(audio=0):
        yield from convert(frame)
    yield from convert(None)


def _resampled(blocks: Iterable[tuple[np.ndarray, int]], path: str | Path) -> Iterator[np.ndarray]:
    resampler, seconds = None, 0.0
    for block, rate in blocks:
        seconds += len(block) / rate
        _require_within_limit(path, seconds)
        if rate != SAMPLE_RATE:
            resampler = resampler or soxr.ResampleStream(rate, SAMPLE_RATE, 1)
            block = resampler.resample_chunk(block)
        yield block
    if resampler:
        yield resampler.resample_chunk(np.zeros(0, np.float32), last=True)


def as_waveform(samples: np.ndarray, sample_rate: int = SAMPLE_RATE) -> Float[np.ndarray, " samples"]:
    """Samples in memory, as mono at 16 kHz."""
    waveform = as_mono(samples)
    if not 0 < len(waveform) <= MAX_HOURS * 3600 * sample_rate:
        raise UserError(f"The audio has {len(waveform)} samples. Give from one sample to {MAX_HOURS} hours.")
    return waveform if sample_rate == SAMPLE_RATE else soxr.resample(waveform, sample_rate, SAMPLE_RATE)


def as_mono(samples: np.ndarray) -> Float[np.ndarray, " samples"]:
    """From [samples] or [samples, channels], as floats or as integer PCM."""
    samples = np.asarray(samples)
    if samples.ndim not in (1, 2) or (samples.ndim == 2 and samples.shape[1] > _MAX_CHANNELS):
        raise UserError(f"The audio has the shape {samples.shape}. Give [samples] or [samples, channels].")
    waveform = samples.astype(np.float32)
    if samples.dtype.kind in "iu":
        waveform = waveform / 2 ** (8 * samples.itemsize - 1) - (samples.dtype.kind == "u")
    if not np.isfinite(waveform).all():
        raise UserError("The audio holds samples that are not numbers.")
    return waveform.mean(axis=1) if waveform.ndim == 2 else waveform


def estimated_seconds(path: Path) -> float:
    """What the file's header says, without decoding it; 0 if it cannot be read."""
    try:
        with _opened(path) as container:
            return (container.duration or 0) / av.time_base
    except UserError:
        return 0.0
