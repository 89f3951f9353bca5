"""ZeroEGGS in JAX: speech and a short example of a style in, full-body gesture out.

Names load on first use, so that importing the package costs nothing.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "Generator": "gesture.generator",
    "Request": "gesture.generator",
    "Stream": "gesture.streaming",
    "Style": "gesture.style_terms",
    "StyleSpace": "gesture.style_space",
    "save_style": "gesture.style_vectors",
    "GestureModel": "gesture.model",
    "load_model": "gesture.model",
    "import_official": "gesture.official",
    "ChunkInputs": "gesture.chunks",
    "empty_state": "gesture.chunks",
    "fold_weights": "gesture.chunks",
    "generate_chunk": "gesture.chunks",
    "TrimodalGenerator": "trimodal.generator",
    "TrimodalRequest": "trimodal.generator",
    "Joiner": "transition.joiner",
    "Clip": "motion.clip",
    "Skeleton": "motion.clip",
    "read_bvh": "motion.bvh_reader",
    "write_bvh": "motion.bvh_writer",
    "read_mapping": "motion.mapping_file",
    "read_audio": "speech.audio",
    "read_words": "speech.transcripts",
    "speech_features": "speech.features",
    "write_clip": "export.formats",
    "write_page": "export.page",
    "UserError": "errors",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
