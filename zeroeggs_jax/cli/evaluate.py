from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from zeroeggs_jax.cli.common import DatasetArgument, MappingOption, keep_compilations, require_folder
from zeroeggs_jax.errors import UserError

if TYPE_CHECKING:
    from zeroeggs_jax.evaluation.fgd import FgdEncoder
    from zeroeggs_jax.evaluation.scores import Scorer

ScoresOption = Annotated[Path, typer.Option("--out", metavar="DIR", help="Gets metrics.json and report.html.")]
SplitOption = Annotated[str | None, typer.Option(metavar="NAME", help="By default test, or else validation.")]
EncoderOption = Annotated[
    Path | None, typer.Option(metavar="DIR", help="An earlier result's fgd_encoder, in place of the dataset's own.")
]


def evaluate(
    model: Annotated[Path, typer.Argument(help="A model, or a folder with a BVH file for each held-out take.")],
    dataset: DatasetArgument,
    out: ScoresOption,
    split: SplitOption = None,
    fps: Annotated[
        float | None, typer.Option(min=5, max=240, help="Score at this rate, and not the dataset's.")
    ] = None,
    body: Annotated[Literal["whole", "upper"], typer.Option(help="Upper: its main joints, from the hips.")] = "whole",
    encoder: EncoderOption = None,
    mapping: MappingOption = None,
) -> None:
    """Score a gesture model, or another system's BVH files, on held-out takes and beside controls."""
    from data_pipeline.bodies import require_fit, rigged_sample
    from data_pipeline.dataset import Dataset
    from data_pipeline.references import reference_for
    from zeroeggs_jax.cli.systems.gesture_scorer import GestureScorer
    from zeroeggs_jax.cli.systems.zeroeggs import ZeroEggsScorer
    from zeroeggs_jax.evaluation.foreign import find_results
    from zeroeggs_jax.gesture.model import load_model
    from zeroeggs_jax.motion.mapping_file import read_mapping
    from zeroeggs_jax.motion.rig import RigSettings
    from zeroeggs_jax.saved_models import is_model

    keep_compilations()
    require_folder(out)
    prepared, joints = Dataset(dataset), read_mapping(mapping) if mapping else None
    split = prepared.held_out(split)
    if is_model(model):
        require_fit(loaded := load_model(model), prepared)
        prepared.require_audio()
        rig, own_fps = loaded.rig, prepared.fps
    else:
        own_fps = find_results(model, [take["name"] for take in prepared.splits[split]])[1]
        rig, _ = rigged_sample(prepared, RigSettings())
    if fps and fps > min(own_fps, prepared.fps):
        raise UserError(f"--fps {fps:g} is above the motion's own {min(own_fps, prepared.fps):g}. Choose a lower rate.")
    reference = reference_for(prepared, split, rig, fps or min(own_fps, prepared.fps), body, encoder)
    scorer = (
        ZeroEggsScorer(prepared, split, reference, {})
        if is_model(model)
        else GestureScorer(prepared, split, reference, joints)
    )
    report(out, model, scorer, reference.encoder)


def report(out: Path, model: Path, scorer: "Scorer", encoder: "FgdEncoder | None" = None) -> None:
    from zeroeggs_jax.evaluation.model_report import write_model_report

    scores = scorer.score(model)
    if encoder:
        encoder.save(out / "fgd_encoder")
    print(write_model_report(out, str(model), scores, scorer))
