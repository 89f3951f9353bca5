"""A linear classifier of styles, fitted to statistics of captured motion. It knows nothing of any model."""

import warnings
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from zeroeggs_jax.evaluation.motions import Motion

_WINDOW_SECONDS = 4
_FEWEST_WINDOWS = 3


def window_statistics(motion: Motion) -> Float[np.ndarray, "windows statistics"]:
    """The mean, deviation and speed of the upper body's joints, over windows at half overlap."""
    anatomy, width = motion.anatomy, round(_WINDOW_SECONDS * motion.clip.fps)
    pose = motion.pose[:, [anatomy.joints.index(joint) for joint in anatomy.beating]].reshape(len(motion.clip), -1)
    speeds = motion.speeds[:, anatomy.beating]
    windows = [slice(start, start + width) for start in range(0, len(pose) - width + 1, width // 2)]
    rows = [np.concatenate([pose[at].mean(axis=0), pose[at].std(axis=0), speeds[at].mean(axis=0)]) for at in windows]
    return np.array(rows, float).reshape(len(rows), 7 * len(anatomy.beating))


class StyleClassifier:
    def __init__(self, examples: Sequence[tuple[str, np.ndarray]]) -> None:
        """From each take's style and `window_statistics`."""
        from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

        labels = np.array([style for style, rows in examples for _ in rows])
        self.styles = {style for style, _ in examples if style and np.sum(labels == style) >= _FEWEST_WINDOWS}
        if len(self.styles) < 2:
            self.styles = set()
            return
        kept = np.isin(labels, list(self.styles))
        priors = np.full(len(self.styles), 1 / len(self.styles))
        self._classifier = LinearDiscriminantAnalysis("lsqr", shrinkage="auto", priors=priors)
        with warnings.catch_warnings(action="ignore"):  # Joints that never move are harmless under shrinkage.
            self._classifier.fit(np.concatenate([rows for _, rows in examples])[kept], labels[kept])

    def hits(self, motion: Motion, style: str) -> list[bool]:
        """For each window, whether it is taken for this style."""
        if style not in self.styles or not len(rows := window_statistics(motion)):
            return []
        return [bool(found == style) for found in self._classifier.predict(rows)]
