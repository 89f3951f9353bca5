"""One run's arrays on its devices, and the calls of its programs."""

from typing import Any

import jax
import numpy as np

from zeroeggs_jax.training import diagnostics
from zeroeggs_jax.training.programs import Programs, StepInputs, StepReport
from zeroeggs_jax.training.task import Feed, Setup


class Replicas:
    def __init__(self, setup: Setup, programs: Programs) -> None:
        self.task, self.feed, self._validation_feed = setup
        self.programs = programs
        self._fixed = self.replicate((self.task.constants, self.feed.resident()))

    def replicate(self, tree: Any) -> Any:
        copies = jax.tree.map(lambda x: np.broadcast_to(x, (len(self.programs.devices), *np.shape(x))), tree)
        return jax.device_put(copies, self.programs.sharding)

    def inputs(self, step: int) -> StepInputs:
        return StepInputs(self._share(self.feed, step), self.replicate(np.int32(step)))

    def step(self, state: Any, inputs: StepInputs, stop_requested: bool = False) -> tuple[Any, StepReport]:
        """Dispatch a step without waiting for it. The state passed in is used up."""
        result: tuple[Any, StepReport] = self.programs.step(
            state, self._fixed, inputs, self.replicate(np.int32(stop_requested))
        )
        return result

    def compile(self, state: Any) -> int:
        """Compile the step. Returns the bytes that it needs on one device."""
        return self.programs.compile(state, self._fixed, self.inputs(0), self.replicate(np.int32(0)))

    def validate(self, state: Any, batches: int) -> dict[str, float]:
        feed = self._validation_feed
        assert feed
        fixed = (self._fixed[0], self.replicate(feed.resident()))
        results = [to_host(self.programs.validate(state, fixed, self._share(feed, index))) for index in range(batches)]
        return {name: float(np.mean([result[name] for result in results])) for name in results[0]}

    def diagnose(self, state: Any, step: int) -> dict[str, float]:
        diagnosis = to_host(self.programs.diagnose(state, self._fixed, self.inputs(step)))
        return diagnostics.figures(self.programs.term_names, diagnosis)

    def _share(self, feed: Feed, step: int) -> Any:
        """This host's rows of the global batch, on its devices."""
        count = feed.batch_size // jax.process_count()
        drawn = feed.draw(step, slice(jax.process_index() * count, (jax.process_index() + 1) * count))
        by_device = jax.tree.map(lambda x: x.reshape(len(self.programs.devices), -1, *x.shape[1:]), drawn)
        return jax.device_put(by_device, self.programs.sharding)


def to_host(replicated: Any) -> Any:
    """A copy of the first local replica."""
    return jax.tree.map(lambda x: np.array(x.addressable_shards[0].data).reshape(x.shape[1:]), replicated)
