"""The decoder exactly as the method states it, one frame at a time: the oracle for the fast one."""

import jax
import jax.numpy as jnp

from zeroeggs_jax.motion import rotations
from zeroeggs_jax.motion.features import Root


def linear(layer, x):
    return x @ layer["weight"].T + layer["bias"][None]


def gru(input_layer, hidden_layer, x, hidden):
    (xr, xz, xn), (hr, hz, hn) = (
        jnp.split(linear(input_layer, x), 3, -1),
        jnp.split(linear(hidden_layer, hidden), 3, -1),
    )
    z = jax.nn.sigmoid(xz + hz)
    return (1 - z) * jnp.tanh(xn + jax.nn.sigmoid(xr + hr) * hn) + z * hidden


def decode(params, statistics, fps, facing, pose, root, target, speech, style):
    """Frames 1 onwards, for speech encodings and styles of [batch, frames, size] that include frame 0."""
    layers, initialiser = params["decoder"], params["state_initialiser"]

    def pose_input(pose, root):
        towards = rotations.rotate(rotations.inverse(root.rotation), target - (facing == "point") * root.position)
        return (jnp.concatenate([pose, towards], -1) - statistics.input_mean[None]) / statistics.input_deviation[None]

    def step(carry, frame):
        pose, root, lower, top = carry
        c = jnp.concatenate([pose_input(pose, root), *frame], -1)
        g = jax.nn.elu(linear(layers["entry"], c))
        lower = gru(layers["lower_input"], layers["lower_hidden"], jnp.concatenate([g, c], -1), lower)
        top = gru(layers["top_input"], layers["top_hidden"], lower, top)
        pose = linear(layers["output"], top) * statistics.output_deviation[None] + statistics.output_mean[None]
        velocity, turn = (rotations.rotate(root.rotation, part / fps) for part in (pose[:, :3], pose[:, 3:6]))
        root = Root(root.position + velocity, rotations.multiply(rotations.from_rotation_vector(turn), root.rotation))
        return (pose, root, lower, top), (pose, root)

    x = jax.nn.elu(linear(initialiser["first"], jnp.concatenate([pose_input(pose, root), style[:, 0]], -1)))
    states = jnp.split(linear(initialiser["output"], jax.nn.elu(linear(initialiser["second"], x))), 2, -1)
    _, frames = jax.lax.scan(step, (pose, root, *states), (speech.swapaxes(0, 1)[1:], style.swapaxes(0, 1)[1:]))
    return jax.tree.map(lambda x: x.swapaxes(0, 1), frames)
