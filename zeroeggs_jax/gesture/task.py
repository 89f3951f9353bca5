"""The gesture model's objective, in the form that the trainer takes."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jax import Array

from zeroeggs_jax.gesture import losses
from zeroeggs_jax.gesture.batch import Batch
from zeroeggs_jax.gesture.cost import training_flops
from zeroeggs_jax.gesture.model import GestureModel
from zeroeggs_jax.gesture.network import GestureNetwork, Params, initial_params
from zeroeggs_jax.gesture.settings import BatchSettings, LossSettings
from zeroeggs_jax.gesture.statistics import Statistics
from zeroeggs_jax.gesture.style_encoding import encode_poses, pooled
from zeroeggs_jax.training.optimiser import Learner, descend, make_optimiser, rate_schedule
from zeroeggs_jax.training.settings import TrainingSettings
from zeroeggs_jax.training.task import Assemble, Metrics


class Constants(NamedTuple):
    statistics: Statistics
    weights: dict[str, Any]


@dataclass(frozen=True, eq=False)
class GestureTask:
    model: GestureModel  # If it has no parameters, training starts from random ones.
    batches: BatchSettings
    loss: LossSettings
    training: TrainingSettings
    style_examples: Callable[[str], Iterable[np.ndarray]]  # Pose features of some stretches in a training style.
    varying: tuple[bool, ...] | None = None  # From `varying_channels`, to skip the constant ones.

    @property
    def constants(self) -> Constants:
        return Constants(self.model.statistics, {name: np.float32(weight) for name, weight in self.loss.weights})

    @property
    def frames_per_example(self) -> int:
        return self.batches.window

    @property
    def flops_per_example(self) -> float:
        return training_flops(self.model.settings, len(self.model.skeleton), self.batches)

    @property
    def network(self) -> GestureNetwork:
        network = self.model.network(self.training.precision)
        return network.clone(
            dynamics=replace(network.dynamics, rematerialise=self.training.rematerialise, varying=self.varying)
        )

    def initial_state(self) -> Learner:
        params = self.model.params or initial_params(self.model.network(), self.model.statistics, self.training.seed)
        return Learner(params, make_optimiser(self.training, self.batches.size).init(params))

    def objective(self, params: Params, constants: Constants, batch: Batch, kl_ramp: Any) -> tuple[Array, Metrics]:
        """The loss, with its weighted terms (before the division by 18) and some plain figures."""
        network = self.network
        prediction = network.run(params, constants.statistics, batch)
        predicted, true = losses.view_both(prediction, batch, self.model.skeleton.parents, network.dynamics)
        terms = losses.loss_terms(predicted, true, prediction.style, self.model.fps)
        weighted = losses.weighted(terms, constants.weights, kl_ramp)
        loss = losses.total(weighted)
        plain = {"kl_unweighted": terms["kl"], "position_error_cm": losses.position_error(predicted, true)}
        return loss, {"loss": loss} | {f"loss/{name}": term for name, term in weighted.items()} | plain

    def update(
        self, state: Learner, constants: Constants, step: Array, drawn: Any, assemble: Assemble
    ) -> tuple[Learner, Metrics]:
        size = self.batches.size
        ramp = losses.kl_ramp(step * self.training.pace(size), self.loss)
        state, metrics = descend(
            lambda params, part: self.objective(params, constants, assemble(part), ramp),
            make_optimiser(self.training, size),
            state,
            drawn,
            self.training.accumulation,
        )
        rate = rate_schedule(self.training, size)(step)
        return state, metrics | {"kl_weight": ramp * constants.weights["kl"], "learning_rate": rate}

    def evaluate(self, state: Learner, constants: Constants, batch: Batch) -> Metrics:
        """With no noise, and with KL left out of the loss, since its weight changes during a run."""
        whole = replace(self, varying=None)  # Held-out takes may differ in what training holds constant.
        return whole.objective(state.params, constants, batch._replace(keys=None), 0.0)[1]

    def export(self, state: Learner, origin: dict[str, Any], folders: list[Path]) -> None:
        model = replace(self.model, params=state.params, origin=self.model.origin | origin)
        if model.settings.conditioning == "example":
            by_name = {
                name: [encode_poses(model, poses) for poses in self.style_examples(name)] for name in model.labels
            }
            model = replace(model, named_styles={name: pooled(styles) for name, styles in by_name.items()})
        for folder in folders:
            model.save(folder)
