"""Decoding any audio file, or a video's sound, to mono at 16 kHz."""

from collections.abc import Iterable, Iterator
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


def read_audio(path: str | Path) -> Float[np.ndarray, " samples"]:
    """The mean of a file's channels at 16 kHz. Its content, not its name, gives its format."""
    try:
        # An open file with no protocols allowed keeps a playlist from naming other files or addresses.
        with open(path, "rb") as file, av.open(file, "r", options={"protocol_whitelist": "none"}) as container:
            if not container.streams.audio:
                raise UserError(f"{path} has no audio track. Give a file with speech in it.")
            blocks = list(_resampled(_mono_blocks(container), path))
    except (av.FFmpegError, OSError) as error:
        cause = error.strerror or "unknown format"
        raise UserError(f"Cannot read {path} as audio: {cause}. Check the path, or save it as WAV or FLAC.") from None
    waveform = np.concatenate([np.zeros(0, np.float32), *blocks])
    if not len(waveform):
        raise UserError(f"{path} holds no samples. Export the recording again.")
    if not np.isfinite(waveform).all():
        raise UserError(f"{path} holds samples that are not numbers. Export the recording again.")
    return waveform


def _mono_blocks(container: av.container.InputContainer) -> Iterator[tuple[np.ndarray, int]]:
    to_float = av.AudioResampler(format="flt", frame_size=_BLOCK_SAMPLES)

    def convert(frame: av.AudioFrame | None) -> Iterator[tuple[np.ndarray, int]]:
        for block in to_float.resample(frame):
            channels = block.layout.nb_channels
            yield block.to_ndarray().reshape(-1, channels) @ np.full(channels, 1 / channels, np.float32), block.rate

    for frame in container.decode(audio=0):
        yield from convert(frame)
    yield from convert(None)


def _resampled(blocks: Iterable[tuple[np.ndarray, int]], path: str | Path) -> Iterator[np.ndarray]:
    resampler, seconds = None, 0.0
    for block, rate in blocks:
        seconds += len(block) / rate
        if seconds > MAX_HOURS * 3600:
            raise UserError(f"{path} is over the limit of {MAX_HOURS} hours. Split it into shorter files.")
        if rate != SAMPLE_RATE:
            resampler = resampler or soxr.ResampleStream(rate, SAMPLE_RATE, 1)
            block = resampler.resample_chunk(block)
        yield block
    if resampler:
        yield resampler.resample_chunk(np.zeros(0, np.float32), last=True)
