"""A record of what each output was made from, so that a rerun does only what is missing."""

import json
import os
from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import Any

from zeroeggs_jax.files import file_digest, json_digest, remove_abandoned, replacing, write_json
from zeroeggs_jax.notes import log

FOLDER = ".zeroeggs"


class Ledger:
    """One small file per output, under OUT/.zeroeggs. A file that it does not vouch for is never destroyed."""

    def __init__(self, out: Path) -> None:
        self.out = out.absolute()

    def is_current(self, path: Path, recipe: str) -> bool:
        return self._recipe_of(path) == recipe

    def is_ours(self, path: Path) -> bool:
        """Whether the file is exactly as it was generated."""
        return self._recipe_of(path) is not None

    def write(self, path: Path, recipe: str, writer: Callable[[Path], None]) -> None:
        """The record comes first and keeps the old entry, so that a kill at any point leaves a true one."""
        with replacing(path, workshop=self.out / FOLDER) as temporary:
            writer(temporary)
            old = self._recipe_of(path)
            if old is None and path.is_file():
                self._set_aside(path)
            kept = {digest: made_by for digest, made_by in self._record(path).items() if made_by == old}
            write_json(self._record_path(path), kept | {file_digest(temporary): recipe})

    def tidy(self) -> None:
        remove_abandoned(self.out / FOLDER)

    def discard(self, path: Path) -> None:
        """Remove an output whose inputs have changed, and which could not be made anew."""
        if self.is_ours(path):
            path.unlink()

    def _recipe_of(self, path: Path) -> str | None:
        record = self._record(path)
        return record.get(file_digest(path)) if record and path.is_file() else None

    def _record(self, path: Path) -> dict[str, Any]:
        try:
            return dict(json.loads(self._record_path(path).read_bytes()))
        except (OSError, ValueError, TypeError):
            return {}

    def _record_path(self, path: Path) -> Path:
        name = path.absolute().as_posix().removeprefix(self.out.as_posix())
        return self.out / FOLDER / f"{json_digest(name)}.json"

    @staticmethod
    def _set_aside(path: Path) -> None:
        names = (path.with_name(f"{path.name}.{number}.bak") for number in count(1))
        backup = next(name for name in names if not name.exists())
        os.replace(path, backup)
        log.info("%s was edited, or made by something else. It is kept as %s.", path, backup.name)
