"""The whole configuration: a preset or YAML file, with overrides on top."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, ValidationError

from zeroeggs_jax.errors import UserError, suggest
from zeroeggs_jax.gesture.settings import BatchSettings, LossSettings, ModelSettings
from zeroeggs_jax.motion.rig import RigSettings
from zeroeggs_jax.settings import Settings
from zeroeggs_jax.training.settings import TrainingSettings
from zeroeggs_jax.yaml_files import parse_yaml, read_yaml_mapping

_Share = Annotated[float, Field(gt=0, lt=1)]


class DatasetSettings(Settings):
    fps: Annotated[float, Field(ge=1, le=240)] | None = None
    validation_share: _Share = 0.1
    tail_share: _Share = 0.2


class Config(Settings):
    dataset: DatasetSettings = DatasetSettings()
    rig: RigSettings = RigSettings()
    model: ModelSettings = ModelSettings()
    batches: BatchSettings = BatchSettings()
    loss: LossSettings = LossSettings()
    training: TrainingSettings = TrainingSettings()


def presets() -> dict[str, Path]:
    """A wheel carries the checkout's `configs/` inside the package."""
    package = Path(__file__).parent
    folder = package / "configs" if (package / "configs").is_dir() else package.parent / "configs"
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def load_config(source: str | Path = "paper", overrides: Sequence[str] = ()) -> Config:
    """A preset's name or a file's path, and `section.key=value` overrides."""
    return validated(read_settings(source, overrides), source)


def read_settings(source: str | Path, overrides: Sequence[str] = ()) -> dict[str, Any]:
    """The values that the file and the overrides set, nested by section and not yet validated."""
    values = _read_file(str(source), Path(), ())
    for override in overrides:
        key, equals, text = override.partition("=")
        if not equals:
            raise UserError(f"--set {override}: write KEY=VALUE, such as training.steps=1000.")
        values = merged(values, {key.strip(): parse_yaml(text, f"--set {override}")})
    return values


def validated(values: dict[str, Any], source: str | Path) -> Config:
    try:
        return Config.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"]))
        if first["type"] != "extra_forbidden":
            cause = first["msg"].removeprefix("Value error, ")
            raise UserError(
                f"Configuration {source}: {key} is {first['input']!r}. {cause[0].upper()}{cause[1:]}."
            ) from None
        known = dict(flattened(Config().model_dump()))
        elsewhere = [name for name in known if name.endswith(f".{first['loc'][-1]}")]
        sections = {name.rsplit(".", 1)[0] for name in known}
        hint = suggest(key, elsewhere or [*known, *sections], cutoff=0)
        raise UserError(f"Configuration {source}: there is no setting '{key}'. {hint}") from None


def flattened(values: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, dict) and key != "pairs":
            yield from flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def merged(base: dict[str, Any], changes: dict[Any, Any]) -> dict[str, Any]:
    """`changes` laid over `base`. A dotted key reaches into sections, and an empty section changes nothing."""
    result = dict(base)
    for dotted, value in changes.items():
        key, dot, rest = str(dotted).partition(".")
        value = {rest: value} if dot else value
        if key == "pairs" or not isinstance(value, dict):  # Pairs hold joint names, which may have dots in them.
            if value is not None or key not in (*Config.model_fields, "weights"):
                result[key] = value
        else:
            result[key] = merged(result[key] if isinstance(result.get(key), dict) else {}, value)
    return result


def _read_file(source: str, folder: Path, extended_by: tuple[Path, ...]) -> dict[str, Any]:
    path = folder / source
    if not path.is_file() or (path.resolve() in extended_by and source in presets()):
        if source not in presets():
            raise UserError(f"'{source}' is no configuration file and no preset. {suggest(source, presets())}")
        path = presets()[source]
    if path.resolve() in extended_by:
        raise UserError(f"{path} extends itself. Have it extend a preset.")
    values = read_yaml_mapping(path)
    base = values.pop("extends", None)
    return merged(_read_file(str(base), path.parent, (*extended_by, path.resolve())) if base else {}, values)
