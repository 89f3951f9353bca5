import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from zeroeggs_jax.cli.common import ConfigOption, SetOption, keep_compilations
from zeroeggs_jax.errors import UserError
from zeroeggs_jax.notes import log

if TYPE_CHECKING:
    from zeroeggs_jax.config import Config
    from zeroeggs_jax.gesture.model import GestureModel

# What may differ when a run resumes, since it changes the result by rounding at most.
_ADJUSTABLE = (
    "training.steps", "training.log_every", "training.checkpoint_every", "training.accumulation",
    "training.rematerialise", "batches.source",
)  # fmt: skip


def train(
    dataset: Annotated[Path, typer.Argument(help="A folder made by `prepare`.")],
    out: Annotated[str, typer.Option(metavar="RUN", help="The run's folder, local or on gs://. A run there resumes.")],
    config: ConfigOption = "paper",
    overrides: SetOption = None,
    steps: Annotated[int | None, typer.Option(help="Train up to this step.")] = None,
    seed: Annotated[int | None, typer.Option(help="For the first weights, the batches and the noise.")] = None,
    init: Annotated[Path | None, typer.Option(metavar="MODEL", help="Fine-tune this model.")] = None,
    profile: Annotated[bool, typer.Option("--profile", help="Write a JAX trace of three steps.")] = False,
    coordinator: Annotated[str | None, typer.Option(metavar="HOST:PORT|auto", help="Train on several hosts.")] = None,
    processes: Annotated[int | None, typer.Option(help="How many processes the cluster has.")] = None,
    process_id: Annotated[int | None, typer.Option(help="Which of them this is, from 0.")] = None,
) -> None:
    """Train a gesture model, or resume a run. RUN/model is the latest and RUN/best the best by validation."""
    from data_pipeline.dataset import Dataset
    from data_pipeline.gesture_data import gesture_data
    from zeroeggs_jax.config import flattened
    from zeroeggs_jax.gesture.model import load_model
    from zeroeggs_jax.training import hosts, loop
    from zeroeggs_jax.training.remote import run_folder_at
    from zeroeggs_jax.training.run_folder import RunIdentity

    keep_compilations()
    hosts.join_cluster(coordinator, processes, process_id)
    if not hosts.is_first_host():
        log.setLevel(logging.ERROR)
    flags = [f"training.{key}={value}" for key, value in (("steps", steps), ("seed", seed)) if value is not None]
    with hosts.together():
        initial = load_model(init) if init else None
        settings = _configuration(config, [*(overrides or []), *flags], initial)
        prepared, run = Dataset(dataset), run_folder_at(out)
        values = dict(flattened(settings.model_dump(mode="json", exclude={"dataset"})))
        inputs = {"the dataset": prepared.summary, "--init": initial and initial.digest()}
        identity = RunIdentity(inputs | values, _ADJUSTABLE)
    hosts.on_first_host(lambda: run.require_match(identity))
    with hosts.together():
        data = gesture_data(prepared, settings, initial)
    _note_idle_kl(settings)
    outcome = loop.train(data.task(settings), data.training, data.validation, settings.training, run, identity, profile)
    if outcome.stopped_by:
        raise typer.Exit(128 + outcome.stopped_by)
    if hosts.is_first_host():
        print(f"{run}/model")


def _configuration(source: str, overrides: list[str], initial: "GestureModel | None") -> "Config":
    """A model being fine-tuned keeps its architecture and its rig, whatever the preset says."""
    from zeroeggs_jax.config import load_config

    if misplaced := [override for override in overrides if override.startswith("dataset")]:
        raise UserError(f"--set {misplaced[0]} shapes the dataset. Give it to `prepare`.")
    config = load_config(source, overrides)
    if initial is None:
        return config
    kept = initial.settings
    for key in (override.partition("=")[0].strip() for override in overrides):
        section, _, name = key.partition(".")
        if key == "model.pull_seconds":
            kept = kept.model_copy(update={name: config.model.pull_seconds})
        elif section == "rig" or (section == "model" and getattr(config.model, name, 0) != getattr(kept, name, 1)):
            raise UserError(f"--set {key}: a fine-tuned model keeps its architecture and its rig. Leave it out.")
    return config.model_copy(update={"model": kept})


def _note_idle_kl(config: "Config") -> None:
    last = config.training.steps * config.training.pace(config.batches.size)
    if config.model.conditioning == "example" and config.loss.weights.kl and last < config.loss.kl_midpoint:
        log.info("This run ends before KL ramps up (loss.kl_midpoint is %g).", config.loss.kl_midpoint)
