"""A pose as unit directions between chosen joints, seen from a root on the ground."""

from dataclasses import replace

import numpy as np
from jaxtyping import Float

from zeroeggs_jax.motion import rotations
from zeroeggs_jax.motion.aiming import aim, turn
from zeroeggs_jax.motion.body import Body
from zeroeggs_jax.motion.clip import Clip, Skeleton
from zeroeggs_jax.motion.features import ground_root
from zeroeggs_jax.motion.rig import Rig

Bones = tuple[tuple[int, int], ...]  # A joint, and one below it. Bones nearer the hips come first.
_STRAIGHT = 0.25  # The sine of a bend, under which it no longer tells how a limb is twisted.


def upper_body_bones(skeleton: Skeleton, body: Body) -> Bones:
    """The spine, the neck if there is one, and the shoulder, upper arm and forearm of each side."""
    chest = body.spine[-1]
    chains = [(body.hips, chest), (chest, *body.neck[-1:]), *((chest, *arm) for arm in body.arms)]
    return with_length(skeleton, [bone for chain in chains for bone in zip(chain, chain[1:], strict=False)])


def leg_bones(body: Body) -> Bones:
    return tuple(bone for leg in body.legs for bone in (leg[:2], leg[1:]))


def with_length(skeleton: Skeleton, bones: list[tuple[int, int]]) -> Bones:
    def has_length(start: int, end: int) -> bool:
        return bool(skeleton.offsets[skeleton.lineage(end)[len(skeleton.lineage(start)) :]].any())

    return tuple(bone for bone in bones if has_length(*bone))


def directions(clip: Clip, rig: Rig, bones: Bones) -> Float[np.ndarray, "frames bones 3"]:
    """Of a clip in standard space."""
    positions, (starts, ends) = clip.world_positions(), np.array(bones).T
    unturn = rotations.inverse(ground_root(clip, rig).rotation)[:, None]
    return rotations.unit(rotations.rotate(unturn, positions[:, ends] - positions[:, starts])).astype(np.float32)


def posed(rest: Clip, bones: Bones, wanted: Float[np.ndarray, "frames bones 3"], still: list[int], fps: float) -> Clip:
    """One frame that faces +Z, turned so that its bones point as wanted. The `still` joints do not move.

    A bone is turned by the first of its joints that carries no other. Bones with no such joint, like shoulders on a
    skeleton with no collar bones, share the turn that suits them best.
    """
    skeleton, count = rest.skeleton, len(wanted)
    clip = replace(
        rest,
        fps=fps,
        translations=np.repeat(rest.translations, count, 0),
        rotations=np.repeat(rest.rotations, count, 0),
    )
    by_bone = dict(zip(bones, rotations.unit(wanted.astype(float)).swapaxes(0, 1), strict=True))

    def span(start: int, end: int) -> Float[np.ndarray, "frames 3"]:
        return clip.world_transform(end)[0] - clip.world_transform(start)[0]

    for start in dict.fromkeys(start for start, _ in bones):
        ends = [end for first, end in bones if first == start]
        if len(ends) > 1 and not any(start in skeleton.lineage(joint) for joint in still):
            turn(clip, start, _best_turn([span(start, end) for end in ends], [by_bone[start, end] for end in ends]))
        for end in ends:
            carrying = {joint for other in (*ends, *still) if other != end for joint in skeleton.lineage(other)}
            free = [
                joint for joint in skeleton.lineage(end)[len(skeleton.lineage(start)) - 1 : -1] if joint not in carrying
            ]
            if not free:
                continue
            # Where the ray from the bone's start meets the sphere that its end can reach.
            ray, pivot, radius = by_bone[start, end], span(start, free[0]), np.linalg.norm(span(free[0], end), axis=-1)
            along = np.sum(ray * pivot, axis=-1)
            along += np.sqrt(np.maximum(along**2 - np.sum(pivot**2, axis=-1) + radius**2, 0))
            aim(clip, free[0], end, clip.world_transform(start)[0] + along[:, None] * ray)
            tips = [tip for first, tip in bones if first == end]
            if free[0] == start and len(ends) == len(tips) == 1:
                turn(clip, start, _twist(ray, span(end, tips[0]), by_bone[end, tips[0]]))
    return clip


def _best_turn(now: list[np.ndarray], wanted: list[np.ndarray]) -> Float[np.ndarray, "frames 4"]:
    alignment = np.einsum("bfi,bfj->fij", rotations.unit(np.array(now)), np.array(wanted))
    left, _, right = np.linalg.svd(alignment + 1e-3 * np.eye(3))  # Where the bones leave a twist open, none is added.
    left[..., 2] *= np.linalg.det(left @ right)[:, None]
    return rotations.from_axes(left @ right)


def _twist(
    axis: Float[np.ndarray, "frames 3"], now: Float[np.ndarray, "frames 3"], wanted: Float[np.ndarray, "frames 3"]
) -> Float[np.ndarray, "frames 4"]:
    """About an upper arm, so that the elbow bends in its own plane."""
    now, wanted = (np.cross(axis, rotations.unit(each)) for each in (now, wanted))
    angle = np.arctan2(np.sum(np.cross(now, wanted) * axis, axis=-1), np.sum(now * wanted, axis=-1))
    bend = np.minimum(*(np.linalg.norm(each, axis=-1) for each in (now, wanted)))
    # A half turn could go either way, and would flip between frames.
    trust = np.minimum(bend / _STRAIGHT, 1) * np.clip(3 * (1 - np.abs(angle) / np.pi), 0, 1)
    return rotations.from_rotation_vector(axis * (angle * trust)[:, None])
