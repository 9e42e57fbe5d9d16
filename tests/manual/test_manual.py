"""The manual's examples run, and its links and key lists are true."""

import re
import runpy

import pytest

import handspring
from handspring.cli import main
from handspring.config.options import BulletOptions
from handspring.envs.frames import FrameOptions
from handspring.envs.tasks.configs import SceneKeys
from handspring.envs.terrain.keys import TerrainKeys
from tests.envs.gym.test_gym_scenes import opengl  # noqa: F401
from tests.support import TESTS, save_files_of, train_tiny, weights

DOCS = TESTS.parent / "docs"
PAGES = [*sorted(TESTS.parent.glob("*.md")), *sorted(DOCS.glob("*.md"))]


def example(page, path):
    path.write_text(re.findall(r"```python\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)[0])
    return path


@pytest.mark.slow
def test_the_python_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = runpy.run_path(str(example("training.md", tmp_path / "example.py")))
    assert names["reward"] == 1 and (names["run"] / "log.csv").exists()


@pytest.mark.slow
def test_the_simulate_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    handspring.view_clip("builtin:jog", seconds=1).write("jog.bvh")
    take = runpy.run_path(str(example("simulate.md", tmp_path / "example.py")))["take"]
    assert take.qpos.shape == (16, 43) and (tmp_path / "take.bvh").exists()


@pytest.mark.slow
def test_the_gymnasium_example(tmp_path, opengl):  # noqa: F811
    names = runpy.run_path(str(example("environments.md", tmp_path / "example.py")))
    assert names["image"].shape == (480, 640, 3) and names["batch"].num_envs == 64


@pytest.mark.slow
def test_a_users_own_task_trains_resumes_exactly_and_replays(tmp_path):
    save_files_of("tasks.md", tmp_path)
    scene = f"{tmp_path / 'crouch.py'}:Crouch"
    whole = train_tiny("args/heading.txt", tmp_path / "whole", scene=scene)
    train_tiny("args/heading.txt", tmp_path / "run", scene=scene, max_iters=1)
    run = train_tiny("args/heading.txt", tmp_path / "run", scene=scene, resume=True)
    assert weights(run) == weights(whole)
    assert 0 < handspring.evaluate(run, episodes=2, scene=scene)["task_return"] < 1
    main(["replay", str(run), "--scene", scene, "--seconds", "0.1", "--html", str(run / "a.html")])
    assert (run / "a.html").stat().st_size


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_readme_leads_to_every_page():
    linked = set(re.findall(r"\(docs/([\w-]+\.md)", (TESTS.parent / "README.md").read_text()))
    assert linked == {page.name for page in DOCS.glob("*.md")}


def test_the_animators_pages_have_none_of_trainings_words():
    path = (TESTS.parent / "README.md").read_text().split("### For animators")[1].split("###")[0]
    pages = re.findall(r"\(docs/(.*?)\)", path)
    assert pages
    for page in pages:
        prose = re.sub(r"\]\(.*?\)", "", (DOCS / page).read_text())
        assert not re.findall(r"\b(?:polic(?:y|ies)|episodes?|critics?)\b", prose, re.I), page


def test_the_architecture_page_names_files_that_exist():
    names = re.findall(r"`([\w/]+(?:/|\.py))`", (DOCS / "architecture.md").read_text())
    folders = [TESTS.parent / folder for folder in (".", "handspring", "envs")]
    missing = {name for name in names if not any((folder / name).exists() for folder in folders)}
    assert missing == {"deepmimic/", "bvh/", "formats/", "adroit/", "robots/"}  # the outside data


def test_the_deepmimic_page_lists_every_inherited_key():
    own = {"physics_rate", "reward_weights", "reward_scales", *FrameOptions.model_fields}
    own |= {"hard_start_share", "half_step_share", "pose_fail_dist", "joint_reward_share"}
    own |= {"amp_obs_joints", "amp_obs_gap", "scene_file", "hard_start_bin", "start_by_duration"}
    own |= {"action_mode", "simplify_robot", "keep_pace", "look_ahead", *TerrainKeys.model_fields}
    own |= {"vector_physics", "leads", "repeat", "restart_every", "hard_start_window"}
    own |= {"skill_files", "teacher_files", "optimise_warm_start", "observe_pose"}
    own |= {"spare_hopeless_starts", "finish_in_mujoco"}
    listed = set(re.findall(r"`(\w+)`", (DOCS / "deepmimic.md").read_text()))
    assert {*SceneKeys.model_fields, *BulletOptions.model_fields} - listed == own
