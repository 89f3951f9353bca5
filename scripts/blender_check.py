"""Check that Blender puts the joints where we did.

    blender --background --python-exit-code 1 --python scripts/blender_check.py -- CLIP.npz CLIP.bvh CLIP.glb CLIP.fbx

The .npz is the same clip in centimetres with Y up. It fails if any joint is a millimetre off on any frame checked.
"""

import sys
from pathlib import Path

import bpy
import numpy as np

sys.path.insert(0, str(Path(__file__).parent))
from blender_import import load, script_arguments

reference, *paths = script_arguments()
clip = np.load(reference)
expected = clip["positions"][..., [0, 2, 1]] * [1, -1, 1] / 100  # Blender has metres, with Z up.
for path in paths:
    armature, scene, worst = load(Path(path)), bpy.context.scene, 0.0
    if scene.frame_end - scene.frame_start + 1 != len(expected):
        raise ValueError(
            f"{path} spans frames {scene.frame_start} to {scene.frame_end}, and should have {len(expected)}"
        )
    for frame in np.linspace(0, len(expected) - 1, 20).astype(int).tolist():
        scene.frame_set(scene.frame_start + frame)
        joints = [armature.matrix_world @ armature.pose.bones[str(name)].head for name in clip["joint_names"]]
        worst = max(worst, np.linalg.norm(np.array(joints) - expected[frame], axis=-1).max())
    print(f"{path}: joints within {1000 * worst:.3f} mm")
    if worst > 1e-3:
        raise ValueError(f"{path} has joints out of place")
