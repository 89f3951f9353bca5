"""Turn every .glb and .bvh below a folder into FBX, for Unity and Unreal.

    blender --background --python-exit-code 1 --python scripts/blender_to_fbx.py -- RESULTS FBX_FOLDER

Where a result has both, the .glb is taken: it has the mannequin, and is always in metres with Y up.
"""

import argparse
import sys
from pathlib import Path

import bpy

sys.path.insert(0, str(Path(__file__).parent))
from blender_import import load, script_arguments


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--bvh-scale", type=float, default=0.01, help="metres per BVH unit")
    parser.add_argument("--bvh-up", choices="YZ", default="Y")
    arguments = parser.parse_args(script_arguments())
    found = sorted(path for path in arguments.results.rglob("*") if path.suffix.lower() in (".bvh", ".glb"))
    if not found:
        sys.exit(f"{arguments.results} has no .glb or .bvh files.")
    for stem, path in {path.with_suffix(""): path for path in found}.items():
        load(path, arguments.bvh_scale, arguments.bvh_up)
        target = arguments.out / f"{stem.relative_to(arguments.results)}.fbx"
        target.parent.mkdir(parents=True, exist_ok=True)
        bpy.ops.export_scene.fbx(
            filepath=str(target),
            object_types={"ARMATURE", "MESH"},
            add_leaf_bones=False,
            apply_scale_options="FBX_SCALE_ALL",
            bake_anim_use_all_actions=False,
            bake_anim_use_nla_strips=False,
            bake_anim_simplify_factor=0,
        )
        print(target)


main()
