"""The decoder's loop over frames, hoisted and folded (docs/method.md derives it).

Speech and style enter through one product before the loop. The pose is an affine function of the top
GRU state and is fed back only through affine maps, so the loop skips it and needs three products per
frame. Poses come from one product after the loop. Inside, activations are [channels, batch].
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from zeroeggs_jax.deferred_scan import Multiply, deferred_scan
from zeroeggs_jax.layers import Precision, product
from zeroeggs_jax.motion.features import Facing, Root


class Map(NamedTuple):
    weight: Float[Array, "outputs inputs"]
    bias: Float[Array, " outputs"]


class FoldedDecoder(NamedTuple):
    """With H hidden units, a drive has 4 H rows: the input layer's, then the lower GRU layer's gates."""

    matrices: dict[str, Array]  # What reads the input layer ("entry"), the "lower" state and the "top" state.
    lower_bias: Float[Array, " six_hidden"]
    top_bias: Float[Array, " seven_hidden"]
    drive_by_pose: Float[Array, "drive pose"]
    drive_by_facing: Float[Array, "drive 3"]
    drive_by_speech: Float[Array, "drive encoding"]
    drive_by_style: Map
    to_pose: Map
    facing_mean: Float[Array, "3"]
    facing_deviation: Float[Array, "3"]


class DecoderState(NamedTuple):
    """All that one frame hands to the next."""

    lower: Float[Array, "hidden batch"]
    top: Float[Array, "hidden batch"]
    lower_gates: Float[Array, "three_hidden batch"]
    top_gates: Float[Array, "three_hidden batch"]
    pose_drive: Float[Array, "drive batch"]
    root_position: Float[Array, "3 batch"]
    root_rotation: Float[Array, "4 batch"]


class _Constants(NamedTuple):
    decoder: FoldedDecoder
    facing_target: Float[Array, "batch 3"]
    steady_drive: Float[Array, "drive #batch"]


@dataclass(frozen=True)
class Dynamics:
    fps: float
    facing: Facing
    precision: Precision = "float32"
    pull_seconds: float | None = None  # The time constant of a pull on the root towards the origin.
    rematerialise: bool = False  # Recompute stretches of the loop in the backward pass, to save memory.


def start_state(
    decoder: FoldedDecoder,
    dynamics: Dynamics,
    states: Float[Array, "batch two_hidden"],
    normalised_pose: Float[Array, "batch pose"],
    root: Root,
) -> DecoderState:
    """The state before frame 1, which reads the given pose."""
    lower, top = jnp.split(states.T, 2)
    gates = 3 * len(top)
    multiply = partial(product, "oi,ib->ob", precision=dynamics.precision)
    return DecoderState(
        lower,
        top,
        multiply(decoder.matrices["lower"][-gates:], lower) + decoder.lower_bias[-gates:, None],
        multiply(decoder.matrices["top"][-gates:], top) + decoder.top_bias[-gates:, None],
        multiply(decoder.drive_by_pose, normalised_pose.T),
        jnp.asarray(root.position).T,
        jnp.asarray(root.rotation).T,
    )


def roll_out(
    decoder: FoldedDecoder,
    dynamics: Dynamics,
    state: DecoderState,
    speech: Float[Array, "batch frames encoding"],
    style: Float[Array, "batch #frames style"],
    facing_target: Float[Array, "batch 3"],
) -> tuple[DecoderState, Float[Array, "batch frames hidden"], Root]:
    """Run on from a state, feeding each frame to the next. Returns the top states, for `poses_from`."""
    by_speech, (by_style, bias) = decoder.drive_by_speech, decoder.drive_by_style
    steady = bias[:, None]
    if style.shape[1] == 1:
        steady = steady + product("oi,bi->ob", by_style, style[:, 0], dynamics.precision)
    else:
        speech, by_speech = jnp.concatenate([speech, style], axis=-1), jnp.concatenate([by_speech, by_style], axis=1)
    constants = _Constants(decoder._replace(matrices={}), jnp.asarray(facing_target), steady)

    def stretch(state: DecoderState, inputs: Array) -> tuple[DecoderState, tuple[Array, Root]]:
        drives = product("tbi,oi->tbo", inputs, by_speech, dynamics.precision)
        return deferred_scan(partial(_step, dynamics), dynamics.precision, decoder.matrices, constants, state, drives)

    inputs = speech.swapaxes(0, 1)
    if dynamics.rematerialise:
        state, outputs = _in_stretches(jax.checkpoint(stretch), state, inputs)
    else:
        state, outputs = stretch(state, inputs)
    tops, root = jax.tree.map(lambda stacked: stacked.swapaxes(0, 1), outputs)
    return state, tops, root


def poses_from(
    to_pose: Map, tops: Float[Array, "batch frames hidden"], precision: Precision
) -> Float[Array, "batch frames pose"]:
    return product("bti,oi->bto", tops, to_pose.weight, precision) + to_pose.bias[None, None]


def _in_stretches(stretch, state: DecoderState, inputs: Array):  # type: ignore[no-untyped-def]
    """Scan over equal stretches of about 32 frames, and then over what is left."""
    count = -(-len(inputs) // 32)
    length = max(range(1, 65), key=lambda n: (len(inputs) % n == 0 and n >= 12, -abs(n - len(inputs) / count)))
    whole = len(inputs) // length * length
    state, outputs = jax.lax.scan(stretch, state, inputs[:whole].reshape(-1, length, *inputs.shape[1:]))
    outputs = jax.tree.map(lambda stacked: stacked.reshape(whole, *stacked.shape[2:]), outputs)
    if whole < len(inputs):
        state, rest = stretch(state, inputs[whole:])
        outputs = jax.tree.map(lambda *parts: jnp.concatenate(parts), outputs, rest)
    return state, outputs


def _step(
    dynamics: Dynamics, multiply: Multiply, constants: _Constants, state: DecoderState, drive: Float[Array, "batch drive"]
) -> tuple[DecoderState, tuple[Array, Root]]:
    decoder, size = constants.decoder, len(state.top)
    root = Root(state.root_position.T, state.root_rotation.T)
    facing = root.towards(constants.facing_target, dynamics.facing).T
    facing = (facing - decoder.facing_mean[:, None]) / decoder.facing_deviation[:, None]
    by_facing = product("oi,ib->ob", decoder.drive_by_facing, facing, "float32")
    entry, lower_input = jnp.split(drive.T + constants.steady_drive + state.pose_drive + by_facing, [size])

    lower = _gru(lower_input + multiply("entry", _elu(entry)), state.lower_gates, state.lower)
    top_input, lower_gates = jnp.split(multiply("lower", lower) + decoder.lower_bias[:, None], 2)
    top = _gru(top_input, state.top_gates, state.top)
    pose_drive, top_gates = jnp.split(multiply("top", top) + decoder.top_bias[:, None], [4 * size])

    velocities = product("oi,ib->ob", decoder.to_pose.weight[:6], top, "float32") + decoder.to_pose.bias[:6, None]
    root = root.advanced(velocities[:3].T, velocities[3:].T, 1 / dynamics.fps)
    if dynamics.pull_seconds:
        root = root._replace(position=root.position * (1 - 1 / (dynamics.fps * dynamics.pull_seconds)))
    state = DecoderState(lower, top, lower_gates, top_gates, pose_drive, root.position.T, root.rotation.T)
    return state, (top.T, root)


_elu = jax.checkpoint(nn.elu, prevent_cse=False)


@partial(jax.checkpoint, prevent_cse=False)
def _gru(
    from_input: Float[Array, "three_hidden batch"],
    from_hidden: Float[Array, "three_hidden batch"],
    hidden: Float[Array, "hidden batch"],
) -> Float[Array, "hidden batch"]:
    (input_r, input_z, input_n), (hidden_r, hidden_z, hidden_n) = jnp.split(from_input, 3), jnp.split(from_hidden, 3)
    candidate = jnp.tanh(input_n + nn.sigmoid(input_r + hidden_r) * hidden_n)
    return candidate + nn.sigmoid(input_z + hidden_z) * (hidden - candidate)
