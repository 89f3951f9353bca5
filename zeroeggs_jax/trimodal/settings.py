"""The trimodal system's settings. The defaults are the paper's."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from zeroeggs_jax.settings import Settings
from zeroeggs_jax.training.settings import Beta, TrainingSettings

# The audio encoder's strides fix these: it turns that many samples into that many frames.
FPS, WINDOW, WINDOW_SAMPLES, SEED_FRAMES = 15.0, 34, 36_267, 4


class ModelSettings(Settings):
    bones: Literal["auto", "ted", "upper_body"] | tuple[tuple[str, str], ...] = "auto"
    text: bool = True
    audio: bool = True
    speaker: bool = True
    word_vectors: str | None = None
    word_size: PositiveInt = 300
    text_size: PositiveInt = 300
    text_blocks: Annotated[int, Field(ge=1, le=5)] = 4
    audio_sizes: tuple[PositiveInt, PositiveInt, PositiveInt] = (16, 32, 64)
    style_size: PositiveInt = 16
    hidden_size: Annotated[int, Field(ge=2)] = 300
    layers: PositiveInt = 4
    discriminator_size: PositiveInt = 64


class LossWeights(Settings):
    regression: NonNegativeFloat = 500
    adversarial: NonNegativeFloat = 5
    diversity: NonNegativeFloat = 0.05
    kl: NonNegativeFloat = 0.1


class LossSettings(Settings):
    weights: LossWeights = LossWeights()
    warmup_epochs: NonNegativeFloat = 11


class BatchSettings(Settings):
    size: PositiveInt = 128
    stride: PositiveInt = 10
    reject: bool = True
    unknown_probability: Annotated[float, Field(ge=0, le=1)] = 0.01


class AdversarialTraining(TrainingSettings):
    steps: PositiveInt = 150_000
    optimiser: Literal["radam", "adam", "amsgrad"] = "adam"
    betas: tuple[Beta, Beta] = (0.5, 0.999)
    learning_rate: PositiveFloat = 5e-4
    discriminator_rate: PositiveFloat = 1e-4
    epsilon: PositiveFloat = 1e-8
    decay: Annotated[float, Field(gt=0, le=1)] = 1.0
