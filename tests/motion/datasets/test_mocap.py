"""Downloading `mocap:` clips, and the shipped policies that follow them."""

import hashlib
import socket
import sys
from dataclasses import replace

import numpy as np
import pytest

import handspring
from handspring.base.errors import InputError
from handspring.config.options import parse_options
from handspring.evaluation.trained import open_trained
from handspring.motion import rotations
from handspring.motion.clips.clip import place
from handspring.motion.datasets import mocap
from handspring.motion.formats.deepmimic import write_clip
from handspring.motion.loading import load_clips
from handspring.storage.folder import open_checkpoint, shipped_policies
from tests.mocap_server import serving_clips
from tests.support import GENERAL_POLICIES, JOYSTICK_POLICIES

HOP = "humanoid3d_hop.txt"
every_policy = pytest.mark.parametrize(
    "name", sorted(shipped_policies().keys() - GENERAL_POLICIES - JOYSTICK_POLICIES)
)


@pytest.fixture
def asked(humanoid, walk, tmp_path, monkeypatch):
    """A server that has the one clip `mocap:hop`, and the paths that it was asked for."""
    (tmp_path / "served").mkdir()
    write_clip(walk, humanoid, tmp_path / "served" / HOP)
    digest = hashlib.sha256((tmp_path / "served" / HOP).read_bytes()).hexdigest()
    monkeypatch.setattr(mocap, "SHA256", {"hop": digest})
    monkeypatch.setitem(sys.modules, "pybullet_data", None)
    with serving_clips(tmp_path / "served", tmp_path / "cache") as paths:
        yield paths


def test_a_clip_is_downloaded_once_and_again_if_damaged(asked, humanoid, walk):
    assert (mocap.mocap_names(), mocap.mocap_files(), asked) == (["mocap:hop"], {}, [])
    for _ in range(2):
        assert load_clips("mocap:hop", humanoid, [])[0].duration == pytest.approx(walk.duration)
    assert asked == [f"/{HOP}"]
    mocap.mocap_files()["mocap:hop"].write_text("{")
    assert load_clips("mocap:hop", humanoid, [])[0].duration == pytest.approx(walk.duration)
    assert len(asked) == 2


def test_a_wrong_or_missing_file_is_refused_and_not_kept(asked, tmp_path):
    (tmp_path / "served" / HOP).write_text("<html>Please log in</html>")
    with pytest.raises(InputError, match="does not give the expected file"):
        mocap.mocap_file("mocap:hop")
    (tmp_path / "served" / HOP).unlink()
    with pytest.raises(InputError, match=r"refused \(404"):
        mocap.mocap_file("mocap:hop")
    assert not list((tmp_path / "cache/mocap").iterdir())


def test_with_no_network_the_advice_works(asked, tmp_path):
    # The `monkeypatch` fixture outlives `asked`, so it would put back a closed server's address.
    with socket.socket() as deaf, pytest.MonkeyPatch.context() as patch:
        deaf.bind(("127.0.0.1", 0))  # it holds a port, and does not listen
        patch.setenv("HANDSPRING_MOCAP_URL", f"http://127.0.0.1:{deaf.getsockname()[1]}/")
        with pytest.raises(InputError, match=rf"cannot be reached.*\d/{HOP} on another") as refused:
            mocap.mocap_file("mocap:hop")
        saved = (tmp_path / "served" / HOP).rename(str(refused.value).partition(" here as ")[2])
        assert mocap.mocap_file("mocap:hop").samefile(saved)


def test_a_cache_that_cannot_be_written_is_named(asked, tmp_path):
    (tmp_path / "cache").write_text("a file")
    with pytest.raises(InputError, match="Set HANDSPRING_CACHE"):
        mocap.mocap_file("mocap:hop")


def test_an_installed_pybullet_needs_no_download(asked, humanoid, walk, tmp_path, monkeypatch):
    (tmp_path / "pybullet_data/data").mkdir(parents=True)
    (tmp_path / "served").rename(tmp_path / "pybullet_data/data/motions")
    (tmp_path / "pybullet_data/__init__.py").write_text("raise SystemExit('must not run')")
    monkeypatch.delitem(sys.modules, "pybullet_data")
    monkeypatch.syspath_prepend(tmp_path)
    assert list(mocap.mocap_files()) == ["mocap:hop"]
    assert load_clips("mocap:hop", humanoid, [])[0].duration == pytest.approx(walk.duration)
    with pytest.raises(InputError, match="Did you mean mocap:hop"):
        load_clips("mocap:hip", humanoid, [])
    assert not asked


def test_the_hashes_are_those_of_deepmimics_files(outside_data):
    folder = outside_data / "deepmimic/data/motions"
    for skill in mocap.SHA256.keys() - {"spinkick"}:
        digest = hashlib.sha256((folder / f"humanoid3d_{skill}.txt").read_bytes()).hexdigest()
        assert digest == mocap.SHA256[skill]


def stored_clip(name):
    (clip,) = open_checkpoint(name)["environment"]["characters"]["character"]["clips"].values()
    return clip


def original_spinkick(folder, humanoid, path):
    """A recent DeepMimic checkout has the pinned clip, turned. The pinned one starts facing +X."""
    (clip,) = load_clips("humanoid3d_spinkick.txt", humanoid, [folder])
    turn = np.full(len(clip.qpos), -rotations.heading(clip.qpos[:1, 3:7])[0])
    qpos = place(clip.qpos, np.zeros((len(turn), 3)), turn)
    write_clip(replace(clip, qpos=qpos), humanoid, path)
    return path


@pytest.mark.slow
@every_policy
def test_a_shipped_policy_still_does_its_skill(name, humanoid, tmp_path, request):
    clip, options = stored_clip(name)["name"], {}
    if clip.startswith(mocap.MOCAP) and clip not in mocap.mocap_files():
        # The suite's local server gives the clips of this folder.
        folder = request.getfixturevalue("outside_data") / "deepmimic/data/motions"
        if clip == "mocap:spinkick":
            options["motion_file"] = original_spinkick(folder, humanoid, tmp_path / "kick.txt")
    report = handspring.evaluate(name, episodes=4, **options)
    assert report["survival"] >= 0.75
    assert report["pose_error_m"] < 0.1


@every_policy
def test_a_shipped_policy_reads_the_observation_as_its_scene_lays_it_out(name):
    """Needs no clip of its own: the actor's input statistics show what each input was."""
    clip = stored_clip(name)["name"]
    assert clip == "builtin:walk" or clip.removeprefix(mocap.MOCAP) in mocap.SHA256
    trained = open_trained(name, parse_options(["--motion_file", "builtin:walk"]))
    scene = trained.factory.make_env(2)
    layout = scene.observation_layout()
    weights = trained.tree["agent"]["networks"]["actor"]["weights"]
    mean, std = (
        dict(zip(layout, np.split(weights[key], np.cumsum([*layout.values()])), strict=False))
        for key in ("input_norm.mean", "input_norm.std")
    )
    assert 0.2 < mean["root_height"][0] < 1.1
    for key in ("root_rotation", "ball_joint_rotations"):  # these are made of unit vectors
        squares = (mean[key] ** 2 + std[key] ** 2).reshape(-1, 6).sum(axis=1)
        assert squares == pytest.approx(2, abs=0.1)
    low, high = scene.character.model.jnt_range[scene.character.hinges].T
    assert np.all((low < mean["hinge_angles"]) & (mean["hinge_angles"] < high))

    observation, _ = scene.reset(seed=0)
    actions = handspring.load_policy(name).act(observation)
    assert actions in scene.action_space and np.abs(actions[0] - actions[1]).max() > 0.01
    assert not scene.step(actions)[-1]["invalid"].any()
