"""SIGKILL a run again and again, then compare its weights with an unbroken run's.

    python -m benchmarks.kills DATASET

It saves every three steps, so that many kills land inside a save. Every fourth kill comes during start-up.
"""

import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import jax
import numpy as np
import typer

from zeroeggs_jax import load_model

_SETTINGS = ("training.checkpoint_every=3", "training.log_every=1", "training.validation_batches=1")


def _start(dataset: Path, run: Path, steps: int) -> subprocess.Popen[str]:
    flags = [word for setting in _SETTINGS for word in ("--set", setting)]
    command = ["-m", "zeroeggs_jax", "train", dataset, "--out", run, "--config", "demo", "--steps", steps, *flags]
    return subprocess.Popen(
        [sys.executable, *map(str, command)], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    )


def main(dataset: Path, kills: int = 20) -> None:
    chance, steps, resumed, inside_save = random.Random(0), 6 * kills, [], 0
    with tempfile.TemporaryDirectory() as name:
        unbroken, killed = Path(name) / "unbroken", Path(name) / "killed"
        _start(dataset, unbroken, steps).communicate()
        for number in range(kills):
            leftovers = set(killed.glob("*/arrays-*"))
            with _start(dataset, killed, steps) as process:
                for line in process.stderr if number % 4 else ():
                    resumed += [int(line.split()[3])] if line.startswith("Resuming") else []
                    if "validation loss" in line:
                        break
                time.sleep(chance.uniform(0, 1.5 if number % 4 else 6))
                assert process.poll() is None, "the run ended before it could be killed"
                process.kill()
            new = set(killed.glob("*/arrays-*")) - leftovers
            inside_save += any(len(list(path.parent.glob("arrays-*"))) > 1 for path in new)
        _start(dataset, killed, steps).communicate()
        pairs = [
            jax.tree.leaves([load_model(run / name).params for name in ("model", "best")]) for run in (unbroken, killed)
        ]
        assert load_model(killed).origin["step"] == steps
    print(f"{kills} kills, {inside_save} of them inside a save. Resumed from steps {resumed}.")
    print(f"The latest and the best weights equal the unbroken run's bit for bit: {all(map(np.array_equal, *pairs))}")


if __name__ == "__main__":
    typer.run(main)
