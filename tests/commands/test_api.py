"""The Python API takes and returns objects, reports its progress, and can be cancelled."""

import html
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import handspring
from handspring.cli import main
from handspring.config.agent_file import load_agent
from handspring.config.options import options_from, parse_options
from handspring.storage.folder import open_checkpoint
from tests.support import train_tiny

QUICK = {"search": False, "seconds": 0.3}


@pytest.fixture
def capture(tmp_path):
    handspring.view_clip("builtin:walk", seconds=1).write(tmp_path / "walk.bvh")
    return tmp_path / "walk.bvh"


def test_python_values_give_the_same_options_as_words():
    words = "--seeds 0 1 --fall_contact_bodies 0 neck --max_samples 2e3 --take 2 --output_path a"
    values = {"seeds": np.arange(2), "fall_contact_bodies": (0, "neck"), "max_samples": 2e3}
    assert options_from(**values, take=2, output_path=Path("a")) == parse_options(words.split())


def test_an_agents_setting_is_not_read_as_text():
    options = options_from(arg_file="args/pg.txt", set={"ActorNet.Layers": (np.int64(7),)})
    agent = load_agent(options.run.agent_files[0], options.run.set, options.folders)
    assert agent.actor_net.layers == [7]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"secnds": 1}, r"simulate\(\): unknown key --secnds. Did you mean --seconds\?"),
        ({"seed": -1}, r"simulate\(\): --seed: Input should be greater"),
        ({"clip": np.zeros((2, 43))}, "give a name or a handspring.Clip"),
        ({"progress": 1}, "progress must be a function"),
    ],
)
def test_bad_options(options, cause):
    with pytest.raises(handspring.InputError, match=cause):
        handspring.simulate(**{"clip": "builtin:walk"} | options)


def test_an_imported_clip_is_the_one_that_the_command_writes(capture, tmp_path):
    clip = handspring.import_clip(capture, start=0.25, mirror=True, fps=30)
    assert list(tmp_path.iterdir()) == [capture]
    words = [capture, "--start", 0.25, "--mirror", "--fps", 30, "-o", tmp_path / "clip.npz"]
    main(["motion", "import", *map(str, words)])
    assert isinstance(clip, handspring.Clip) and clip.duration == pytest.approx(0.75, abs=0.03)
    assert_allclose(clip.qpos, np.load(tmp_path / "clip.npz")["qpos"])


def test_a_clip_made_of_arrays_is_simulated_and_comes_back_as_one(walk):
    moved = handspring.Clip("mine", walk.times, walk.qpos + np.eye(43)[1] * 5, loop=False)
    take = handspring.simulate(moved, **QUICK)
    assert "failure" not in take.report() and take.clip.duration == pytest.approx(0.3)
    assert_allclose(take.clip.qpos[:, 1], 5, atol=0.1)
    assert_allclose(handspring.view_clip(take.clip, seconds=0.2).qpos, take.qpos[:7], atol=1e-6)


@pytest.mark.slow
def test_a_run_keeps_the_clip_that_it_was_given(walk, tmp_path):
    slow = replace(walk, name="mocap:walk", times=2 * walk.times)
    run = train_tiny("args/ppo.txt", tmp_path, motion_file=slow, max_iters=0)
    kept = handspring.make_replay(run, seconds=0.1).source.scene.library.clips[0]
    assert kept.duration == pytest.approx(2 * walk.duration)


@pytest.mark.parametrize(
    "make",
    [
        lambda clip: handspring.simulate(clip, **QUICK),
        lambda clip: handspring.make_replay("walk", motion_file=clip, seconds=0.3),
        lambda clip: handspring.view_clip(clip, seconds=0.3),
    ],
)
def test_a_notebook_shows_the_page(make, walk, tmp_path):
    recording = make(replace(walk, name='"><b>mine'))
    recording.write(tmp_path / "page.html")
    frame = re.fullmatch(r'<iframe [^<>]*srcdoc="([^"<>]*)"></iframe>', recording._repr_html_())
    assert html.unescape(frame[1]) == (tmp_path / "page.html").read_text()


def test_a_later_write_cannot_replace_the_input(capture):
    with pytest.raises(handspring.InputError, match="is an input"):
        handspring.view_clip(capture, seconds=0.1).write(capture)


def test_progress_counts_up_to_its_total():
    seen = []
    handspring.simulate("builtin:walk", **QUICK, progress=lambda update: seen.append(update) or 1)
    done = [update.done for update in seen if update.stage == "Simulating"]
    assert len(done) > 2 and done == sorted(done) and done[-1] == seen[-1].total


@pytest.mark.slow
def test_cancelled_work_writes_nothing(capture, tmp_path):
    output, cancel = tmp_path / "out.npz", {"progress": lambda update: True}
    for work in (
        lambda: handspring.import_clip(capture, output=output, **cancel),
        lambda: handspring.simulate("builtin:walk", output=output, **cancel),
        lambda: handspring.make_replay("walk", export=output, **cancel),
        lambda: handspring.evaluate("tracker", 1, **cancel),
    ):
        with pytest.raises(handspring.Cancelled):
            work()
    assert list(tmp_path.iterdir()) == [capture]


@pytest.mark.slow
def test_cancelled_training_is_saved_and_begins_no_other_seed(tmp_path):
    def second(update):
        return update.stage == "Training" and update.row["iteration"] == 2

    with pytest.raises(handspring.Cancelled):
        train_tiny("args/pg.txt", tmp_path, max_iters=5, seeds=[0, 1], progress=second)
    assert open_checkpoint(str(tmp_path / "seed_0"))["progress"]["iteration"] == 2
    assert not (tmp_path / "seed_1" / "log.csv").exists()
