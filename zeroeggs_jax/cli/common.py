"""Options and set-up that several commands share."""

from typing import Annotated

import typer

ConfigOption = Annotated[
    str, typer.Option("--config", metavar="PRESET_OR_FILE", help="paper, official, small, large-batch, or a YAML file.")
]
SetOption = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change one setting, such as batches.size=64.")
]
_CACHE_BYTES = 2**30


def keep_compilations() -> None:
    """Keep compiled programs between commands: in JAX_COMPILATION_CACHE_DIR, or else in the user's cache."""
    import jax
    import platformdirs

    if jax.config.jax_compilation_cache_dir is None:
        jax.config.update("jax_compilation_cache_dir", str(platformdirs.user_cache_path("zeroeggs") / "compiled"))
        jax.config.update("jax_compilation_cache_max_size", _CACHE_BYTES)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
