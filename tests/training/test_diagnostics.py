import jax
import jax.numpy as jnp
import pytest

from zeroeggs_jax.training.diagnostics import diagnose, figures
from zeroeggs_jax.training.task import DEVICE_AXIS, Terms


def test_shares_cosines_and_active_dimensions_are_of_the_whole_batch():
    def on_device(sign):
        def terms(params):
            x, y = params["x"], params["y"]
            means = jnp.stack([sign, 0.05 * sign, 5.0])[None]
            return {"a": (3 + sign) * x + 4 * y, "b": -15 * x, "idle": 0 * y}, means

        return diagnose(Terms({"x": 1.0, "y": 1.0}, terms))[1]

    diagnosis = jax.vmap(on_device, axis_name=DEVICE_AXIS)(jnp.array([-1.0, 1]))
    found = figures(["a", "b", "idle"], jax.tree.map(lambda x: x[0], diagnosis))
    assert found == pytest.approx(
        {"share/a": 0.25, "share/b": 0.75, "share/idle": 0, "cosine/a/b": -0.6, "active_dimensions": 1}
    )
