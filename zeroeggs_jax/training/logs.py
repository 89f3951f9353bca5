"""A run's figures, as JSON lines and for TensorBoard."""

import json
import math
from pathlib import Path

from tensorboardX import SummaryWriter

from zeroeggs_jax.files import replacing


class Logs:
    def __init__(self, folder: Path, resumed_step: int) -> None:
        """Records after the resumed step are dropped, since those steps run again."""
        self._path = folder / "metrics.jsonl"
        kept = [line for line in _whole_lines(self._path) if json.loads(line)["step"] <= resumed_step]
        with replacing(self._path) as temporary:
            temporary.write_text("".join(kept), encoding="utf-8")
        self._board = SummaryWriter(str(folder / "tensorboard"), purge_step=resumed_step + 1)

    def write(self, step: int, split: str, figures: dict[str, float]) -> None:
        finite = {name: value for name, value in figures.items() if math.isfinite(value)}
        with self._path.open("a", encoding="utf-8") as file:
            file.write(json.dumps({"step": step, "split": split} | finite) + "\n")
        for name, value in finite.items():
            self._board.add_scalar(f"{split}/{name}", value, step)
        self._board.flush()

    def close(self) -> None:
        self._board.close()


def _whole_lines(path: Path) -> list[str]:
    lines = path.read_text(encoding="utf-8").splitlines(keepends=True) if path.exists() else []
    return [line for line in lines if line.endswith("}\n")]
