"""From a dataset to the reference that gesture is scored against."""

from collections.abc import Iterator
from pathlib import Path

from data_pipeline.dataset import Dataset
from data_pipeline.frame_table import cache_folder
from zeroeggs_jax.evaluation import fgd
from zeroeggs_jax.evaluation.motions import Anatomy, BodyPart
from zeroeggs_jax.evaluation.reference import Recording, Reference
from zeroeggs_jax.files import json_digest
from zeroeggs_jax.motion.bones import directions
from zeroeggs_jax.motion.rig import Rig
from zeroeggs_jax.notes import log


def recordings(dataset: Dataset, split: str, rig: Rig) -> Iterator[Recording]:
    for take in dataset.takes(split):
        yield Recording(take.name, take.style, take.speaker, rig.to_standard(take.clip), take.waveform, take.words)


def anatomy_and_encoder(
    dataset: Dataset, rig: Rig, part: BodyPart, encoder_folder: Path | None = None
) -> tuple[Anatomy, fgd.FgdEncoder | None]:
    """The encoder in the folder given, or else the dataset's own, which is trained on first use."""
    sample = next(recordings(dataset, "train", rig)).clip
    anatomy = Anatomy.of(sample, rig, part)
    names = anatomy.bone_names(sample)
    if encoder_folder:
        return anatomy, fgd.load_encoder(encoder_folder, names)
    key = json_digest(
        [dataset.fingerprint, names, rig.up, rig.roles.hips, [round(x, 2) + 0.0 for x in rig.hips_forward]]
    )
    return anatomy, fgd.kept_encoder(
        cache_folder(dataset) / f"fgd-{key}",
        names,
        dataset.summary,
        lambda: (directions(each.clip, rig, anatomy.bones) for each in recordings(dataset, "train", rig)),
        dataset.fps,
    )


def reference_for(
    dataset: Dataset, split: str, rig: Rig, fps: float, part: BodyPart = "whole", encoder_folder: Path | None = None
) -> Reference:
    if split == "train":
        log.info("These are the training takes, so the scores show fit and not generalisation.")
    anatomy, encoder = anatomy_and_encoder(dataset, rig, part, encoder_folder)
    return Reference(recordings(dataset, split, rig), recordings(dataset, "train", rig), anatomy, encoder, fps)
