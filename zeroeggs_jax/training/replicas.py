"""A task's step under pmap, over every device of every host."""

import ctypes
import platform
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from zeroeggs_jax.errors import UserError
from zeroeggs_jax.training.task import DEVICE_AXIS, Feed, Metrics, Task


class StepInputs(NamedTuple):
    drawn: Any
    step: Any


class StepReport(NamedTuple):
    """The same on every host, so that all of them take the same decisions from it."""

    metrics: Any  # One vector, in the order of `Replicas.metric_names`, so that it takes one transfer.
    stop_requests: Any


class Replicas:
    def __init__(self, task: Task, feed: Feed, accumulation: int) -> None:
        parts = jax.device_count() * accumulation
        if feed.batch_size % parts:
            raise UserError(
                f"A batch of {feed.batch_size} does not divide over {jax.device_count()} device(s) in {accumulation} "
                f"part(s) each. Set batches.size to a multiple of {parts}, or change training.accumulation."
            )
        self.task, self.feed, self._accumulation = task, feed, accumulation
        self.metric_names: list[str] = []
        # State placed on a mesh with pmap's axis name looks like pmap's own output, so the step compiles once.
        self._sharding = NamedSharding(Mesh(np.array(jax.local_devices()), (DEVICE_AXIS,)), PartitionSpec(DEVICE_AXIS))
        self._fixed = self.replicate((task.constants, feed.resident()))
        self._step = jax.pmap(self._train_step, DEVICE_AXIS, donate_argnums=0)
        self._evaluate = jax.pmap(self._validation_step, DEVICE_AXIS, static_broadcasted_argnums=0)

    def replicate(self, tree: Any) -> Any:
        copies = jax.tree.map(lambda x: np.broadcast_to(x, (jax.local_device_count(), *np.shape(x))), tree)
        return jax.device_put(copies, self._sharding)

    def inputs(self, step: int) -> StepInputs:
        return StepInputs(self._share(self.feed, step), self.replicate(np.int32(step)))

    def step(self, state: Any, inputs: StepInputs, stop_requested: bool = False) -> tuple[Any, StepReport]:
        """Dispatch a step without waiting for it. The state passed in is used up."""
        result: tuple[Any, StepReport] = self._step(
            state, self._fixed, inputs, self.replicate(np.int32(stop_requested))
        )
        return result

    def compile(self, state: Any) -> int:
        """Compile the step. Returns the bytes that it needs on one device, by XLA's own analysis."""
        arguments = (state, self._fixed, self.inputs(0), self.replicate(np.int32(0)))
        memory = self._step.lower(*arguments).compile().memory_analysis()
        if platform.libc_ver()[0] == "glibc":
            ctypes.CDLL(None).malloc_trim(0)  # The compiler leaves most of a gigabyte freed but resident.
        kept = memory.argument_size_in_bytes + memory.output_size_in_bytes - memory.alias_size_in_bytes
        return int(kept + memory.temp_size_in_bytes)

    def validate(self, state: Any, feed: Feed, batches: int) -> dict[str, float]:
        fixed = (self._fixed[0], self.replicate(feed.resident()))
        results = [to_host(self._evaluate(feed, state, fixed, self._share(feed, index))) for index in range(batches)]
        return {name: float(np.mean([result[name] for result in results])) for name in results[0]}

    def _share(self, feed: Feed, step: int) -> Any:
        """This host's rows of the global batch, on its devices."""
        count = feed.batch_size // jax.process_count()
        drawn = feed.draw(step, slice(jax.process_index() * count, (jax.process_index() + 1) * count))
        by_device = jax.tree.map(lambda x: x.reshape(jax.local_device_count(), -1, *x.shape[1:]), drawn)
        return jax.device_put(by_device, self._sharding)

    def _train_step(self, state: Any, fixed: Any, inputs: StepInputs, stop_requested: Array) -> tuple[Any, StepReport]:
        constants, resident = fixed
        assemble = partial(self.feed.assemble, resident)
        updated, metrics = self.task.update(state, constants, inputs.step, inputs.drawn, assemble)
        self.metric_names = list(metrics)
        values = jax.lax.pmean(jnp.stack(list(metrics.values())), DEVICE_AXIS)
        sound = jnp.isfinite(values).all()
        state = jax.tree.map(lambda new, old: jnp.where(sound, new, old), updated, state)
        return state, StepReport(values, jax.lax.psum(stop_requested, DEVICE_AXIS))

    def _validation_step(self, feed: Feed, state: Any, fixed: Any, drawn: Any) -> Metrics:
        constants, resident = fixed
        parts = jax.tree.map(lambda x: x.reshape(self._accumulation, -1, *x.shape[1:]), drawn)
        by_part = jax.lax.map(lambda part: self.task.evaluate(state, constants, feed.assemble(resident, part)), parts)
        metrics: Metrics = jax.lax.pmean(jax.tree.map(jnp.mean, by_part), DEVICE_AXIS)
        return metrics


def to_host(replicated: Any) -> Any:
    """A copy of the first local replica."""
    return jax.tree.map(lambda x: np.array(x.addressable_shards[0].data).reshape(x.shape[1:]), replicated)
