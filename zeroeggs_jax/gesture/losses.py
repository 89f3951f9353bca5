"""The 18 loss terms: 16 absolute differences between motions, the facing term and KL."""

from collections.abc import Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from zeroeggs_jax.arrays import Array as AnyArray
from zeroeggs_jax.gesture.batch import Batch
from zeroeggs_jax.gesture.encoders import StyleDistribution
from zeroeggs_jax.gesture.network import Prediction
from zeroeggs_jax.gesture.recurrence import Dynamics
from zeroeggs_jax.gesture.settings import LossSettings
from zeroeggs_jax.motion import kinematics, rotations
from zeroeggs_jax.motion.features import PoseLayout, Root
from zeroeggs_jax.motion.kinematics import MovingTransforms

TERM_COUNT = 18
_KL_RAMP_TOP = 0.2  # Where the paper cuts its sigmoid off.


class MotionView(NamedTuple):
    """A batch of motion in the spaces that the loss compares. Arrays are [joints, ..., batch, frames]."""

    root: MovingTransforms  # As a single joint, in world space.
    local: MovingTransforms  # Joint 0 is in world space, except for `rotation`: the raw two axes of every joint.
    world: MovingTransforms
    facing: Float[Array, "batch frames 3"]


def view_motion(
    pose: Float[AnyArray, "batch frames pose"],
    root: Root,
    facing_target: Float[AnyArray, "batch 3"],
    parents: tuple[int, ...],
    dynamics: Dynamics,
) -> MotionView:
    layout, channels = PoseLayout.of(len(parents)), jnp.moveaxis(pose, -1, 0)

    def group(rows: slice, *shape: int) -> Array:
        return channels[rows].reshape(-1, *shape, *pose.shape[:2])

    root_axes = jnp.moveaxis(rotations.to_axes(root.rotation), (-2, -1), (0, 1))[None]
    previous_axes = jnp.concatenate([root_axes[..., :1], root_axes[..., :-1]], axis=-1)
    moving_root = MovingTransforms(
        jnp.moveaxis(root.position, -1, 0)[None],
        root_axes,
        kinematics.rotate(previous_axes, group(layout.root_velocity, 3)),
        kinematics.rotate(previous_axes, group(layout.root_angular_velocity, 3)),
    )
    two_axes = group(layout.two_axes, 2, 3)
    joints = MovingTransforms(
        group(layout.positions, 3),
        kinematics.complete_axes(two_axes),
        group(layout.velocities, 3),
        group(layout.angular_velocities, 3),
    )
    first = moving_root.carry(MovingTransforms(*(field[:1] for field in joints)))
    local = MovingTransforms(*(jnp.concatenate([one, field[1:]]) for one, field in zip(first, joints, strict=True)))
    facing = rotations.unit(root.towards(facing_target[:, None], dynamics.facing))
    world = kinematics.forward_kinematics(parents, local)
    return MotionView(moving_root, local._replace(rotation=two_axes), world, facing)


def view_both(
    prediction: Prediction, batch: Batch, parents: tuple[int, ...], dynamics: Dynamics
) -> tuple[MotionView, MotionView]:
    predicted = view_motion(prediction.pose, prediction.root, batch.facing_target, parents, dynamics)
    return predicted, view_motion(batch.pose, batch.root, batch.facing_target, parents, dynamics)


def loss_terms(
    predicted: MotionView, true: MotionView, style: StyleDistribution | None, fps: float
) -> dict[str, Float[Array, ""]]:
    """Every term by name, unweighted."""
    errors = jax.tree.map(jnp.subtract, predicted, true)
    terms = {}
    for space in ("root", "local", "world"):
        for quantity, error in getattr(errors, space)._asdict().items():
            terms[f"{space}_{quantity}"] = _mean_absolute(error)
            if space != "root" and quantity in ("position", "rotation"):
                terms[f"{space}_{quantity}_delta"] = _mean_absolute(jnp.diff(error, axis=-1)) * fps
    return terms | {"facing": _mean_absolute(errors.facing), "kl": jnp.zeros(()) if style is None else kl_divergence(style)}


def position_error(predicted: MotionView, true: MotionView) -> Float[Array, ""]:
    """The mean distance between predicted and true joints, in centimetres."""
    return jnp.linalg.norm(predicted.world.position - true.world.position, axis=1).mean()


def kl_divergence(style: StyleDistribution) -> Float[Array, ""]:
    return -0.5 * jnp.mean(1 + style.log_variance - style.mean**2 - jnp.exp(style.log_variance))


def kl_ramp(step: Array | float, settings: LossSettings) -> Float[Array, ""]:
    """From 0 to 1. With the default weight of 0.2, KL counts min(0.2, sigmoid(steepness * (step - midpoint)))."""
    return jnp.minimum(1, jax.nn.sigmoid(settings.kl_steepness * (step - settings.kl_midpoint)) / _KL_RAMP_TOP)


def weighted(terms: Mapping[str, Array], weights: Mapping[str, Array | float], ramp: Array | float) -> dict[str, Array]:
    return {name: term * weights[name] * (ramp if name == "kl" else 1) for name, term in terms.items()}


def total(weighted_terms: Mapping[str, Array]) -> Float[Array, ""]:
    return jnp.stack(list(weighted_terms.values())).sum() / TERM_COUNT


def _mean_absolute(error: Array) -> Float[Array, ""]:
    """Its slope is 0 at 0, where `jnp.abs` has 1: channels that are exactly right must not be pushed."""
    return jnp.mean(error * jnp.sign(error))
