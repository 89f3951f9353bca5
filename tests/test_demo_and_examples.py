"""The demo in full, and what its model shows: the corpus's known parameters are the ground truth."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from benchmarks.motion_figures import correlation, wrist_speed
from data_pipeline.dataset import Dataset
from data_pipeline.demo.corpus import FPS, STYLES, UNHEARD_SPEECH, UNSEEN_STYLE
from data_pipeline.demo.performer import measure, perform
from zeroeggs_jax import Generator, Style, read_audio

SPEECH = read_audio(UNHEARD_SPEECH)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("work") / "demo"
    page = subprocess.check_output(
        [sys.executable, "-m", "zeroeggs_jax", "demo", "--out", folder, "--steps", "1000"], text=True
    )
    assert page == f"{folder / 'index.html'}\n"
    return folder


@pytest.fixture(scope="module")
def trained(demo):
    return Generator(demo / "model", foot_lock=False)


def test_an_unseen_style_moves_the_output_towards_it_and_hands_follow_the_speech(demo, trained):
    assert UNSEEN_STYLE not in trained.model.labels
    assert {take["style"] for take in Dataset(demo / "dataset").splits["test"]} == {UNSEEN_STYLE}
    performed = perform(SPEECH, STYLES[UNSEEN_STYLE], FPS, seed=100)
    example, calm = (trained.encode_style(demo / "corpus" / f"{name}_1.bvh") for name in (UNSEEN_STYLE, "Calm"))
    made, other = (trained.generate(SPEECH, style, temperature=0.0) for style in (example, calm))
    errors = [np.abs(np.subtract(measure(clip), measure(performed)))[:4] for clip in (made, other)]
    assert (errors[0] < errors[1]).all()
    shifted = trained.generate(np.roll(SPEECH, 5 * 16_000), example, temperature=0.0)
    assert correlation(wrist_speed(made), wrist_speed(performed)) > 0.6
    assert abs(correlation(wrist_speed(shifted), wrist_speed(performed))) < 0.2


def test_a_blend_changes_the_known_parameters_monotonically(trained):
    blends = [[Style("Calm", weight=1 - share), Style("Grand", weight=share)] for share in (0.0, 0.33, 0.67, 1.0)]
    measured = np.array([measure(trained.generate(SPEECH, blend, temperature=0.0)) for blend in blends])
    assert (np.diff(measured[:, :3], axis=0) > 0).all()


@pytest.mark.parametrize(
    "example", sorted((Path(__file__).parents[1] / "examples").glob("*.py")), ids=lambda path: path.stem
)
def test_examples_run(demo, example, request, shared_corpus):
    arguments = (
        [request.getfixturevalue("transition_run"), shared_corpus / "take0.bvh"] if "walk" in example.stem else []
    )
    output = subprocess.check_output(
        [sys.executable, example, *arguments], cwd=demo.parent, text=True, env=os.environ | {"PYTHONPATH": ""}
    )
    assert "frames" in output


def test_the_demo_keeps_out_of_a_folder_that_is_not_its_own(zeroeggs, tmp_path):
    (tmp_path / "corpus").mkdir()
    assert "would replace" in zeroeggs("demo", "--out", tmp_path, status=2).err
