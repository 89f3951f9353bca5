"""What a release has stored opens, whole, in every later one. The samples are synthetic, and are never regenerated.

A new format version adds a folder beside `v1`, made by that release.
"""

import shutil
from pathlib import Path

import numpy as np

from data_pipeline.dataset import Dataset
from tests.support import gap
from zeroeggs_jax import Generator, StyleSpace, load_model, read_bvh

V1 = Path(__file__).parent / "v1"


def test_a_version_1_model_style_and_dataset_give_the_motion_that_they_gave():
    dataset, model = Dataset(V1 / "dataset"), load_model(V1 / "run")
    (take,) = dataset.takes("train")
    assert (take.name, take.style, len(take.clip), len(take.waveform)) == ("take0", "Lively", 24, 12_800)
    shift = StyleSpace.load(V1 / "map", model).shift({1: 1.0})
    style = [take.clip, "Lively", V1 / "map" / "vectors" / "Lively.json"]
    clip = Generator(model, foot_lock=False).generate(take.waveform, style, temperature=0.0, shift=shift)
    assert gap(clip, read_bvh(V1 / "expected.bvh")) < 0.01


def test_a_version_1_run_resumes_to_the_weights_that_it_reached(zeroeggs, tmp_path):
    folder = shutil.copytree(V1, tmp_path / "v1")
    result = zeroeggs(
        "train", folder / "dataset", "--out", folder / "run", "--config", V1 / "config.yaml", "--steps", 3
    )
    assert "Resuming from step 2" in result.err
    before, after = (load_model(run).params["decoder"]["top_input"]["weight"] for run in (V1 / "run", folder / "run"))
    np.testing.assert_allclose(after - before, np.load(V1 / "third_update.npy"), atol=2e-5)
