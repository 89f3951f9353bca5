"""Inverse kinematics for an arm or a leg."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from zeroeggs_jax.motion import rotations
from zeroeggs_jax.motion.clip import Clip


class Limb(NamedTuple):
    """Shoulder, elbow and wrist, or hip, knee and ankle. Twist joints may lie between them."""

    upper: int
    middle: int
    end: int


def reach(clip: Clip, limb: Limb, target: Float[np.ndarray, "frames 3"], hinge: Float[np.ndarray, "#frames 3"]) -> Clip:
    """Bend and swing a limb so that its end is at the target, or as near as it can be, and turned as before.

    The limb keeps its plane of bending. `hinge`, in world space, is the axis that it bends about where it is straight.
    """
    (top, upper), (knee, middle), (tip, end) = (clip.world_transform(joint) for joint in limb)
    first, second, wanted = knee - top, tip - knee, target - top
    a, b, c = (np.linalg.norm(vector, axis=-1, keepdims=True) for vector in (first, second, wanted))
    normal = np.cross(first, second) / (a * b)
    axis = rotations.unit(normal + 0.02 * hinge)
    bend_now = np.arctan2(np.sum(normal * axis, -1, keepdims=True), np.sum(first * second, -1, keepdims=True) / (a * b))
    bend = rotations.from_rotation_vector(axis * (np.arccos(np.clip((c**2 - a**2 - b**2) / (2 * a * b), -1, 1)) - bend_now))
    swing = rotations.between(first + rotations.rotate(bend, second), wanted)
    turned = (rotations.multiply(swing, upper), rotations.multiply(rotations.multiply(swing, bend), middle), end)
    clip = replace(clip, rotations=clip.rotations.copy())
    for joint, wxyz in zip(limb, turned, strict=True):
        _, above = clip.world_transform(clip.skeleton.parents[joint])
        clip.rotations[:, joint] = rotations.multiply(rotations.inverse(above), wxyz)
    return clip
