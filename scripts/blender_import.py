"""Loading one result into an empty Blender scene, at its own frame rate. The other Blender scripts use it."""

import json
import struct
import sys
from importlib import import_module
from pathlib import Path

import bpy
import numpy as np

# The glTF add-on of Blender 3.4 uses this alias, which the NumPy that Debian ships with it has dropped.
np.__dict__.setdefault("bool", bool)


def script_arguments() -> list[str]:
    return sys.argv[sys.argv.index("--") + 1 :] if "--" in sys.argv else []


def load(path: Path, bvh_scale: float = 0.01, bvh_up: str = "Y") -> bpy.types.Object:
    """Returns the armature. The scene's frame range is the animation's."""
    bpy.ops.wm.read_factory_settings(use_empty=True)
    scene = bpy.context.scene
    if path.suffix.lower() == ".glb":
        fps = _glb_fps(path)
        scene.render.fps, scene.render.fps_base = round(fps), round(fps) / fps
        bpy.ops.import_scene.gltf(filepath=str(path))
    elif path.suffix.lower() == ".fbx":
        bpy.ops.import_scene.fbx(filepath=str(path))
    else:
        if bpy.app.version < (3, 6):  # Its importer opens files in the mode "rU", which Python 3.11 has dropped.
            import_module("io_anim_bvh.import_bvh").open = lambda name, _mode: Path(name).open(encoding="utf-8")  # noqa: SIM115
        forward = "-Z" if bvh_up == "Y" else "Y"
        bpy.ops.import_anim.bvh(
            filepath=str(path), global_scale=bvh_scale, update_scene_fps=True, axis_up=bvh_up, axis_forward=forward
        )
    armature = next(thing for thing in scene.objects if thing.type == "ARMATURE")
    scene.frame_start, scene.frame_end = map(round, armature.animation_data.action.frame_range)
    return armature


def _glb_fps(path: Path) -> float:
    """glTF stores seconds, so the rate comes from the spacing of the keys."""
    with path.open("rb") as file:
        document = json.loads(file.read(struct.unpack("<12xI4x", file.read(20))[0]))
    times = document["accessors"][document["animations"][0]["samplers"][0]["input"]]
    return round((times["count"] - 1) / times["max"][0], 3) if times["count"] > 1 else 30
