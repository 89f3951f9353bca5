"""The settings of the network and of its loss. The defaults are the paper's."""

import re
from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, field_validator

from zeroeggs_jax.motion.features import Facing
from zeroeggs_jax.settings import ASCENDING, Settings

Distance = Literal["mae", "huber", "mse"]
_Speed = Annotated[float, Field(ge=0.5, le=2)]


class ModelSettings(Settings):
    conditioning: Literal["example", "label"] = "example"
    hidden_size: PositiveInt = 1024
    speech_hidden_size: PositiveInt = 64
    speech_size: PositiveInt = 64
    speech_kernel: PositiveInt = 3
    speech_context_kernel: PositiveInt = 31
    speech_normalisation: Literal["per_channel", "pooled"] = "per_channel"
    style_hidden_size: PositiveInt = 512
    style_size: Annotated[int, Field(gt=0, multiple_of=2)] = 64
    facing: Facing = "direction"
    pull_seconds: Annotated[float, Field(ge=0.1)] | None = 3.0

    @field_validator("speech_kernel", "speech_context_kernel")
    @classmethod
    def _odd(cls, kernel: int) -> int:
        if kernel % 2 == 0:
            raise ValueError("must be odd, so that it is centred on its frame")
        return kernel

    @property
    def speech_reach(self) -> int:
        """How many frames of speech the encoder reads on each side of a frame."""
        return self.speech_kernel // 2 + self.speech_context_kernel // 2


class LossWeights(Settings):
    root_position: NonNegativeFloat = 0.1
    root_rotation: NonNegativeFloat = 10
    root_velocity: NonNegativeFloat = 0.1
    root_angular_velocity: NonNegativeFloat = 5
    local_position: NonNegativeFloat = 15
    local_rotation: NonNegativeFloat = 15
    local_velocity: NonNegativeFloat = 10
    local_angular_velocity: NonNegativeFloat = 7
    local_position_delta: NonNegativeFloat = 7
    local_rotation_delta: NonNegativeFloat = 8
    world_position: NonNegativeFloat = 0.1
    world_rotation: NonNegativeFloat = 3
    world_velocity: NonNegativeFloat = 0.06
    world_angular_velocity: NonNegativeFloat = 1.25
    world_position_delta: NonNegativeFloat = 0.06
    world_rotation_delta: NonNegativeFloat = 1.25
    facing: NonNegativeFloat = 10
    kl: NonNegativeFloat = 0.2


def _terms_like(pattern: str) -> tuple[str, ...]:
    return tuple(name for name in LossWeights.model_fields if re.search(pattern, name))


TERM_GROUPS = {
    "position": _terms_like("_position$"),
    "rotation": _terms_like("_rotation$"),
    "velocity": _terms_like("_velocity$"),
    "differences": _terms_like("_delta$"),
    "root": _terms_like("^root_"),
    "local": _terms_like("^local_"),
    "world": _terms_like("^world_"),
    "pose": _terms_like("^(root|local|world)_"),
}


class CustomTerm(Settings):
    function: str  # FILE.py:NAME or MODULE:NAME.
    weight: NonNegativeFloat = 1


class LossSettings(Settings):
    weights: LossWeights = LossWeights()
    custom: dict[str, CustomTerm] = Field(default_factory=dict)
    distance: Distance = "mae"
    huber_width: PositiveFloat = 0.1
    kl_midpoint: float = 7500
    kl_steepness: PositiveFloat = 0.005

    @field_validator("custom")
    @classmethod
    def _own_names(cls, terms: dict[str, CustomTerm]) -> dict[str, CustomTerm]:
        if any(name in LossWeights.model_fields or name in TERM_GROUPS or not name.isidentifier() for name in terms):
            raise ValueError("must give each term a name of its own, in letters, digits and underscores")
        return terms

    @property
    def all_weights(self) -> dict[str, float]:
        return dict(self.weights) | {name: term.weight for name, term in self.custom.items()}


class BatchSettings(Settings):
    size: PositiveInt = 32
    window: Annotated[int, Field(ge=2)] = 256
    example_frames: Annotated[tuple[PositiveInt, PositiveInt], ASCENDING] = (256, 512)
    mirror: bool = True
    speed_probability: Annotated[float, Field(ge=0, le=1)] = 0.1
    speed_range: Annotated[tuple[_Speed, _Speed], ASCENDING] = (0.9, 1.1)
    source: Literal["auto", "device", "disk"] = "auto"

    @property
    def longest_example(self) -> int:
        """An example contains its window, so it is never shorter than that."""
        return max(self.window, self.example_frames[1])
