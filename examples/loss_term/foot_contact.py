"""A loss term of your own: a foot that is planted in the capture should not move in the prediction.

`predicted` and `true` hold arrays of [joints, 3, frames, batch] in centimetres; docs/studies.md lists them.
"""

import jax.numpy as jnp

PLANTED_SPEED = 10.0  # Centimetres per second.


def foot_contact(predicted, true, context):
    ankles = jnp.array([leg.end for leg in context.body.legs])

    def speed(motion):
        steps = jnp.diff(motion["world_position"][ankles], axis=-2) * context.fps
        return jnp.sqrt(jnp.sum(steps**2, axis=1) + 1e-6)  # The constant keeps the gradient finite at rest.

    return jnp.mean(speed(predicted) * (speed(true) < PLANTED_SPEED))
