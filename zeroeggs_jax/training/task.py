"""What a system hands to the trainer."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from jax import Array

DEVICE_AXIS = "devices"
Metrics = dict[str, Array]
Assemble = Callable[[Any], Any]


class Feed(Protocol):
    """A source of batches that depend on the seed and the step alone."""

    @property
    def batch_size(self) -> int:
        """Over all devices of all hosts."""

    def resident(self) -> Any:
        """Arrays that are placed on every device once."""

    def draw(self, step: int, rows: slice) -> Any:
        """Host arrays for some rows of a step's batch, with the rows on their first axis."""

    def assemble(self, resident: Any, drawn: Any) -> Any:
        """The batch for drawn rows. It runs inside the compiled step."""


class Terms(NamedTuple):
    """An objective taken apart, for diagnostics."""

    params: Any
    # From the parameters: each weighted term, and the latent means as [examples, dimensions] if there are any.
    of: Callable[[Any], tuple[Metrics, Array | None]]


class Task(Protocol):
    """A model with its objective. `update` and `evaluate` run on each device, under `DEVICE_AXIS`."""

    @property
    def constants(self) -> Any:
        """Arrays passed to every step, so that a change to them needs no new compilation."""

    @property
    def frames_per_example(self) -> int: ...

    @property
    def flops_per_example(self) -> float: ...

    def initial_state(self, seed: Any) -> Any:
        """The seed may be traced."""

    def update(self, state: Any, constants: Any, step: Array, drawn: Any, assemble: Assemble) -> tuple[Any, Metrics]:
        """The metrics must include `loss`. If any is not finite, the trainer discards the new state."""

    def evaluate(self, state: Any, constants: Any, batch: Any) -> Metrics:
        """The metrics must include `loss`, by which the best model is chosen."""

    def terms(self, state: Any, constants: Any, step: Array, batch: Any) -> Terms: ...

    def export(self, state: Any, origin: dict[str, Any], folders: list[Path]) -> None:
        """Save a model for users in each folder, from a state on the host."""


class Setup(NamedTuple):
    """All that one run trains with."""

    task: Task
    feed: Feed
    validation_feed: Feed | None
