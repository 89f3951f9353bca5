"""A trained model, and the self-contained folder that it is saved as."""

import hashlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jaxtyping import Float

from zeroeggs_jax import storage
from zeroeggs_jax.errors import UserError
from zeroeggs_jax.gesture.encoders import StyleDistribution
from zeroeggs_jax.gesture.network import GestureNetwork, Params, Start
from zeroeggs_jax.gesture.recurrence import Dynamics
from zeroeggs_jax.gesture.settings import ModelSettings
from zeroeggs_jax.gesture.statistics import Statistics
from zeroeggs_jax.layers import Precision
from zeroeggs_jax.motion.clip import Skeleton
from zeroeggs_jax.motion.features import Root
from zeroeggs_jax.motion.rig import Rig

FORMAT_VERSION = 1
DESCRIPTION = "model.json"
_KIND = "zeroeggs"


@dataclass(frozen=True, eq=False)
class GestureModel:
    settings: ModelSettings
    skeleton: Skeleton  # In standard space.
    rig: Rig
    fps: float
    statistics: Statistics
    mel_filters: Float[np.ndarray, "bands bins"]
    neutral_start: Start
    example_frames: int  # The longest style example that it was trained on.
    labels: tuple[str, ...]  # The training styles, in the order of a label-conditioned model's one-hot vector.
    params: Params
    named_styles: dict[str, StyleDistribution] = field(default_factory=dict)
    origin: dict[str, Any] = field(default_factory=dict)  # How it was made, for people to read.

    def network(self, precision: Precision = "float32", pull_seconds: float | None = None) -> GestureNetwork:
        dynamics = Dynamics(self.fps, self.settings.facing, precision, pull_seconds)
        return GestureNetwork(self.settings, dynamics, len(self.labels))

    def digest(self, part: str | None = None) -> str:
        """A fingerprint of the weights and statistics: of all, or of one module such as "style_encoder"."""
        summary = hashlib.sha256()
        for array in jax.tree.leaves((self.statistics, self.params.get(part) if part else self.params)):
            summary.update(np.ascontiguousarray(array).data)
        return summary.hexdigest()[:16]

    def save(self, folder: str | Path) -> None:
        start = self.neutral_start
        description = {
            "kind": _KIND,
            "format_version": FORMAT_VERSION,
            "origin": self.origin,
            "settings": self.settings.model_dump(),
            "fps": self.fps,
            "example_frames": self.example_frames,
            "labels": self.labels,
            "rig": self.rig.to_json(),
            "skeleton": self.skeleton.to_json(),
            "statistics": _as_lists(self.statistics._asdict()),
            "neutral_start": _as_lists(
                {"pose": start.pose, "facing_target": start.facing_target, **start.root._asdict()}
            ),
            "named_styles": {name: _as_lists(style._asdict()) for name, style in self.named_styles.items()},
        }
        storage.save(Path(folder) / DESCRIPTION, description, {"params": self.params, "mel_filters": self.mel_filters})


def load_model(folder: str | Path) -> GestureModel:
    """Open a model folder, or the latest model of a training run."""
    path = description_path(folder)
    stored = storage.read_description(path, FORMAT_VERSION)
    if stored.get("kind") != _KIND:
        raise UserError(f"{folder} holds a '{stored.get('kind')}' model. Give a ZeroEGGS gesture model.")
    try:
        arrays = storage.load_arrays(path, stored)
        start = _as_arrays(stored["neutral_start"])
        return GestureModel(
            settings=ModelSettings(**stored["settings"]),
            skeleton=Skeleton.from_json(stored["skeleton"]),
            rig=Rig.from_json(stored["rig"]),
            fps=stored["fps"],
            statistics=Statistics(**_as_arrays(stored["statistics"])),
            mel_filters=arrays["mel_filters"],
            neutral_start=Start(start["pose"], Root(start["position"], start["rotation"]), start["facing_target"]),
            example_frames=stored["example_frames"],
            labels=tuple(stored["labels"]),
            params=arrays["params"],
            named_styles={name: StyleDistribution(**_as_arrays(s)) for name, s in stored["named_styles"].items()},
            origin=stored["origin"],
        )
    except UserError:
        raise
    except (KeyError, TypeError, ValueError) as error:
        raise UserError(f"{path} is damaged ({type(error).__name__}: {error}). Copy the model folder again.") from None


def description_path(folder: str | Path) -> Path:
    for path in (Path(folder) / DESCRIPTION, Path(folder) / "model" / DESCRIPTION):
        if path.is_file():
            return path
    raise UserError(f"{folder} is no model folder: it has no {DESCRIPTION}. Give RUN/model, RUN/best or an import.")


def _as_lists(arrays: dict[str, Any]) -> dict[str, Any]:
    return {name: np.asarray(array).tolist() for name, array in jax.device_get(arrays).items()}


def _as_arrays(lists: dict[str, Any]) -> dict[str, Any]:
    return {name: np.array(values, np.float32) for name, values in lists.items()}
