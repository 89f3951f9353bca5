"""A few plain numbers that describe how a clip gestures."""

import numpy as np

from zeroeggs_jax.motion.body import Body
from zeroeggs_jax.motion.clip import Clip

DESCRIPTORS = ("hand_height", "reach", "sway", "speed")


def describe_motion(clip: Clip, body: Body) -> dict[str, float]:
    """For a clip in standard space. All are centimetres, and speed is per second."""
    hips = clip.world_transform(body.hips)[0]
    hands = np.stack([clip.world_transform(arm.end)[0] - hips for arm in body.arms])
    steps = np.linalg.norm(np.diff(hands, axis=1), axis=-1)
    values = (
        hands[..., 1].mean(),  # Above the hips.
        np.linalg.norm(hands[..., ::2], axis=-1).mean(),  # From the hips, over the ground.
        np.sqrt(hips[:, ::2].var(axis=0).sum()),  # The spread of the hips over the ground.
        steps.mean() * clip.fps if steps.size else 0,
    )
    return dict(zip(DESCRIPTORS, map(float, values), strict=True))
