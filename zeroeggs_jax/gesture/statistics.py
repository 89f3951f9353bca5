"""Normalisation statistics, gathered from training takes."""

from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float

from zeroeggs_jax.arrays import Array
from zeroeggs_jax.gesture.settings import ModelSettings
from zeroeggs_jax.motion.features import PoseLayout, joint_count

_CONSTANT_BELOW = 1e-4


class Statistics(NamedTuple):
    speech_mean: Float[Array, " speech"]
    speech_deviation: Float[Array, " speech"]
    input_mean: Float[Array, " pose_and_facing"]
    input_deviation: Float[Array, " pose_and_facing"]
    output_mean: Float[Array, " pose"]
    output_deviation: Float[Array, " pose"]


@dataclass(frozen=True, eq=False)
class Moments:
    """The mean and variance of each channel over some rows. Adding two gives those of all their rows."""

    count: int = 0
    mean: Float[np.ndarray, " channels"] = field(default_factory=lambda: np.zeros(1))
    variance: Float[np.ndarray, " channels"] = field(default_factory=lambda: np.zeros(1))

    @classmethod
    def of(cls, rows: Float[np.ndarray, "rows channels"]) -> Self:
        return cls(len(rows), rows.mean(axis=0, dtype=float), rows.var(axis=0, dtype=float))

    def __add__(self, other: Self) -> Self:
        share, shift = other.count / (self.count + other.count), other.mean - self.mean
        variance = (1 - share) * (self.variance + share * shift**2) + share * other.variance
        return type(self)(self.count + other.count, self.mean + share * shift, variance)

    def pooled_deviation(self, channels: slice = slice(None)) -> Float[np.ndarray, " channels"]:
        """The deviation of all values of these channels together, once for each channel."""
        mean = self.mean[channels]
        return np.full(len(mean), np.sqrt(self.variance[channels].mean() + mean.var()))


def statistics_from(speech: Moments, pose: Moments, facing: Moments, settings: ModelSettings) -> Statistics:
    layout = PoseLayout.of(joint_count(len(pose.mean)))
    pooled = settings.speech_normalisation == "pooled"
    fields = (
        speech.mean,
        _divisor(speech.pooled_deviation() if pooled else np.sqrt(speech.variance)),
        np.concatenate([pose.mean, facing.mean]),
        _divisor(np.concatenate([*map(pose.pooled_deviation, layout), facing.pooled_deviation()])),
        pose.mean,
        np.sqrt(pose.variance),
    )
    return Statistics(*(values.astype(np.float32) for values in fields))


def varying_channels(pose: Moments, statistics: Statistics) -> tuple[bool, ...]:
    """False where a model's output is constant, and these frames are too and at the same value."""
    spread = np.sqrt(pose.variance + (pose.mean - statistics.input_mean[:-3]) ** 2)
    return tuple((np.maximum(spread, statistics.output_deviation) >= _CONSTANT_BELOW).tolist())


def _divisor(deviation: Float[np.ndarray, " channels"]) -> Float[np.ndarray, " channels"]:
    """An input that never changed in training is left unscaled, not blown up."""
    return np.where(deviation < _CONSTANT_BELOW, 1.0, deviation)
