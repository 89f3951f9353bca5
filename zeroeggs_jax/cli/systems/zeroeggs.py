from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from data_pipeline.bodies import require_fit, rigged_sample
from data_pipeline.dataset import Dataset
from data_pipeline.gesture_data import gesture_data
from data_pipeline.references import reference_for
from zeroeggs_jax.cli.systems import System
from zeroeggs_jax.cli.systems.gesture_scorer import GestureScorer
from zeroeggs_jax.config import Config
from zeroeggs_jax.evaluation.gesture_metrics import METRICS
from zeroeggs_jax.evaluation.reference import Reference
from zeroeggs_jax.evaluation.scores import NOT_ENOUGH_DATA, Metric, Scores
from zeroeggs_jax.gesture.custom_terms import source_digests
from zeroeggs_jax.gesture.model import GestureModel, load_model
from zeroeggs_jax.gesture.scoring import Rehearsal, TermMeter, perform
from zeroeggs_jax.gesture.settings import CustomTerm
from zeroeggs_jax.notes import log
from zeroeggs_jax.training.task import Setup

_WINDOW_ERROR = Metric("Window error", "lowest", "Position error over rollouts of two seconds from true frames, in cm")


class ZeroEggsScorer(GestureScorer):
    metrics = METRICS | {"window_error": _WINDOW_ERROR}

    def __init__(self, dataset: Dataset, split: str, reference: Reference, custom: Mapping[str, CustomTerm]) -> None:
        super().__init__(dataset, split, reference)
        self._meter = TermMeter(custom)

    def score(self, model: Path) -> Scores:
        loaded = load_model(model)
        require_fit(loaded, self.dataset)
        rehearsals = [Rehearsal(loaded, each) for each in self.reference.recordings]
        scores, terms = self.reference.score(perform(loaded, rehearsals)), self._meter(loaded, rehearsals)
        return replace(
            scores,
            metrics=scores.metrics | {"window_error": terms.pop("window_error", NOT_ENOUGH_DATA)},
            loss_terms=terms,
        )


class ZeroEggs(System):
    adjustable = (*System.adjustable, "training.accumulation", "training.rematerialise", "batches.source")
    metrics = ZeroEggsScorer.metrics
    primary = ("fgd", "window_error")
    curve = "position_error_cm"

    def inputs(self, config: Config) -> dict[str, Any]:
        return {"loss.custom": source_digests(config.loss.custom)}

    def load_model(self, folder: Path) -> GestureModel:
        return load_model(folder)

    def setup(self, config: Config, initial: GestureModel | None = None) -> Setup:
        last = config.training.steps * config.training.pace(config.batches.size)
        if config.model.conditioning == "example" and config.loss.weights.kl and last < config.loss.kl_midpoint:
            log.info("This run ends before KL ramps up (loss.kl_midpoint is %g).", config.loss.kl_midpoint)
        return gesture_data(self.dataset, config, initial).setup(config)

    def scorer(self, split: str, configs: list[Config]) -> ZeroEggsScorer:
        rig, _ = rigged_sample(self.dataset, configs[0].rig)
        custom = {name: term for config in reversed(configs) for name, term in config.loss.custom.items()}
        return ZeroEggsScorer(self.dataset, split, reference_for(self.dataset, split, rig, self.dataset.fps), custom)


SYSTEM = ZeroEggs
