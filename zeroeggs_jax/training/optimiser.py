"""The optimiser, its rate schedule, and the usual gradient update."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from zeroeggs_jax.training.settings import TrainingSettings
from zeroeggs_jax.training.task import DEVICE_AXIS


class Learner(NamedTuple):
    params: Any
    optimiser_state: Any


def rate_schedule(settings: TrainingSettings, batch_size: int) -> Callable[[Any], Array]:
    """A staircase decay after a linear warm-up. Against a reference batch, the rate grows with the square root."""
    pace = settings.pace(batch_size)

    def rate(step: Any) -> Array:
        warmth = jnp.minimum(1, (step + 1) / (settings.warmup_steps + 1))
        return (
            settings.learning_rate
            * pace**0.5
            * warmth
            * settings.decay ** jnp.floor(step * pace / settings.decay_every)
        )

    return rate


def make_optimiser(
    settings: TrainingSettings, batch_size: int, rate: Callable[[Any], Array] | None = None
) -> optax.GradientTransformation:
    """`rate` takes the place of the settings' schedule. It counts this optimiser's own updates."""
    method = {"radam": optax.radam, "adam": optax.adam, "amsgrad": optax.amsgrad}[settings.optimiser]
    clip = optax.clip_by_global_norm(settings.clip_norm) if settings.clip_norm else optax.identity()
    return optax.chain(clip, method(rate or rate_schedule(settings, batch_size), *settings.betas, eps=settings.epsilon))


def descend(
    objective: Callable[[Any, Any], tuple[Array, dict[str, Any]]],
    optimiser: optax.GradientTransformation,
    learner: Learner,
    examples: Any,
    accumulation: int,
) -> tuple[Learner, dict[str, Any]]:
    """One update from the mean gradient of `objective(params, examples)` over all devices and parts.

    Whatever the objective returns beside its loss is averaged over the parts.
    """
    differentiate = jax.grad(objective, has_aux=True)
    if accumulation == 1:
        gradients, metrics = differentiate(learner.params, examples)
    else:

        def add_part(summed: Any, part: Any) -> tuple[Any, dict[str, Any]]:
            gradients, metrics = differentiate(learner.params, part)
            return jax.tree.map(lambda so_far, new: so_far + new / accumulation, summed, gradients), metrics

        parts = jax.tree.map(lambda x: x.reshape(accumulation, -1, *x.shape[1:]), examples)
        gradients, by_part = jax.lax.scan(add_part, jax.tree.map(jnp.zeros_like, learner.params), parts)
        metrics = jax.tree.map(lambda stacked: stacked.mean(axis=0), by_part)
    gradients = jax.lax.pmean(gradients, DEVICE_AXIS)
    updates, optimiser_state = optimiser.update(gradients, learner.optimiser_state, learner.params)
    updated = Learner(optax.apply_updates(learner.params, updates), optimiser_state)
    return updated, metrics | {"gradient_norm": optax.tree.norm(gradients)}
