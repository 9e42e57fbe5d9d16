"""Terrain: the ground that terms read is the ground that MuJoCo collides with."""

import io
import json
import re

import mujoco
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import handspring
from handspring.base.errors import InputError
from handspring.cli import main
from handspring.envs.scene.scene import EvalSettings
from handspring.envs.terms.terrain import height_map
from handspring.envs.terrain.course import Course
from handspring.envs.terrain.curriculum import Curriculum
from handspring.envs.terrain.height_field import HeightField, read_height_map
from handspring.envs.terrain.keys import FEATURES, TerrainKeys
from tests.support import make_scene, refusal, rewards_of, untimed_log, weights

EVERYTHING = TerrainKeys(terrain=list(FEATURES))
SMALL = {"NumEnvs": 5, "BatchSize": 70, "MiniBatchSize": 35, "OutputIters": 1}


def ray_heights(terrain, points):
    spec = mujoco.MjSpec()
    spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=[0, 0, 1])
    terrain.add_to(spec)
    model = spec.compile()
    data, down = mujoco.MjData(model), np.array([0.0, 0, -1])
    mujoco.mj_forward(model, data)
    rays = (mujoco.mj_ray(model, data, np.r_[p, 50], down, None, 1, -1, None) for p in points)
    return 50 - np.array(list(rays))


def hills(path, mode="L"):
    """Rises to the right, and more so at the top."""
    values = np.linspace(0, 1, 40) * np.linspace(1, 0.5, 30)[:, None]
    if mode == "I;16":
        Image.fromarray((values * 65535).astype(np.uint16)).save(path)
    else:
        Image.fromarray((values * 255).round().astype(np.uint8)).convert(mode).save(path)
    return values


@settings(max_examples=8)
@given(st.integers(0, 2**32), st.floats(1, 45), st.floats(0.01, 0.5), st.booleans())
def test_a_courses_heights_are_those_of_its_boxes(seed, slope, step, held_out):
    changes = {"terrain_seed": seed, "terrain_slope": slope, "terrain_step": step}
    course = Course(EVERYTHING.model_copy(update=changes), held_out)
    points = np.random.default_rng(seed).uniform([-2, -12], [110, 12], (200, 2))
    # A tilted box's end leans, so a ray may graze it just beyond its top.
    assert np.mean(np.abs(course.heights(points) - ray_heights(course, points)) < 1e-6) > 0.95
    assert_allclose(course.heights(course.starts), course.levels(course.starts))


def test_a_held_out_course_is_new_and_as_hard_as_asked():
    training, held_out = (Course(EVERYTHING, flag) for flag in (False, True))
    assert Course(EVERYTHING, True).pieces == held_out.pieces
    assert not {p.length for p in training.pieces[1:]} & {p.length for p in held_out.pieces} - {0.3}
    slopes = [abs(p.last - p.first) / p.length for p in held_out.pieces if p.kind == "slopes"]
    assert_allclose(np.degrees(np.arctan(slopes)), 15)
    pairs = zip(held_out.pieces, held_out.pieces[1:], strict=False)
    assert_allclose([abs(b.first - a.last) for a, b in pairs if b.kind == "stairs"], 0.15)
    assert 0.28 < max(p.length for p in held_out.pieces if not p.solid) <= 0.3
    assert training.difficulties[0] < 0.25 and training.difficulties[-1] == 1


@pytest.mark.parametrize("mode", ["L", "RGB", "RGBA", "LA", "P", "I;16"])
def test_an_image_is_a_height_map(tmp_path, mode):
    values = hills(tmp_path / "hills.png", mode)
    assert_allclose(read_height_map(tmp_path / "hills.png"), values, atol=0.003)


def test_an_images_heights_are_those_of_its_height_field(tmp_path):
    hills(tmp_path / "hills.png")
    field = HeightField(TerrainKeys(terrain_height=2), read_height_map(tmp_path / "hills.png"))
    points = np.random.default_rng(0).uniform(-12, 12, (200, 2))
    assert_allclose(field.heights(points), ray_heights(field, points), atol=0.005)
    assert_allclose(field.heights(np.array([[9.99, 7.43], [9.99, -7.43]])), [2, 1], atol=0.01)
    assert field.contains(field.starts).all()


@given(st.integers(0, 400), st.binary(max_size=4))
def test_a_damaged_image_loads_or_is_refused(tmp_path_factory, cut, inserted):
    buffer, path = io.BytesIO(), tmp_path_factory.getbasetemp() / "damaged.png"
    Image.linear_gradient("L").save(buffer, "PNG")
    path.write_bytes(buffer.getvalue()[:cut] + inserted + buffer.getvalue()[cut + 4 :])
    try:
        assert np.isfinite(read_height_map(path)).all()
    except InputError as error:
        assert "damaged.png" in str(error)


def test_bad_terrain_is_refused(tmp_path, capsys):
    Image.new("L", (8, 8), 9).save(tmp_path / "level.png")
    Image.new("1", (5000, 5000)).save(tmp_path / "huge.png")
    for words, message in [
        (["--terrain", "stares"], "Did you mean stairs"),
        (["--terrain", "stairs", "a.png"], "name nothing beside it"),
        (["--terrain", tmp_path / "level.png"], "more than one brightness"),
        (["--terrain", tmp_path / "huge.png"], "more pixels than the limit"),
        (["--terrain_step", 0.1], "no effect without --terrain"),
    ]:
        assert message in refusal(capsys, "eval", "walk", *words)


@pytest.mark.slow
@pytest.mark.parametrize(
    "words",
    [
        f"--arg_file args/{name}.txt"
        for name in ("ppo", "add", "tracker", "target", "strike", "dribble")
    ],
)
def test_raised_level_ground_changes_no_observation_and_no_reward(words, tmp_path):
    plateau = np.full((9, 9), 255, np.uint8)
    plateau[0, 0] = 0
    Image.fromarray(plateau).save(tmp_path / "plateau.png")
    raised = f"--terrain {tmp_path / 'plateau.png'} --terrain_height 2 --terrain_width 80"
    results = []
    for scene in (make_scene(words), make_scene(f"{words} {raised}")):
        scene.np_random = np.random.default_rng(1)
        scene.start_at(np.arange(4), np.zeros(4, int), np.linspace(0, 0.9, 4), np.zeros(4))
        seen = scene.observer.observe()
        seen = np.hstack(list(seen.values())) if isinstance(seen, dict) else seen
        features = [scene.features.step().ravel()] if scene.features else []
        results.append(np.concatenate([seen.ravel(), rewards_of(scene), *features]))
    assert scene.root_pos[:, 2].min() > 2.5
    assert_allclose(*results, atol=1e-5)


def test_feet_touch_terrain_and_a_fall_on_it_counts():
    scene = make_scene("--arg_file args/ppo.txt --terrain rough", evaluation=EvalSettings())
    touched, causes = np.zeros(4, bool), set()
    for _ in range(90):
        scene.step(np.zeros(scene.action_space.shape))
        touched |= scene.contacts.any(axis=1)
        causes |= {scene.ended_by(index) for index in range(4)}
        assert scene.root_pos[:, 2].min() > 0.9
    assert touched.all() and causes == {None, "fall"}


def test_the_height_map_turns_with_the_character():
    scene = make_scene("--arg_file args/ppo.txt --terrain slopes", 2, evaluation=EvalSettings())
    slope = next(i for i, p in enumerate(scene.terrain.pieces) if p.last > p.first + 0.5)
    x = sum(piece.length for piece in scene.terrain.pieces[:slope]) + 0.9
    scene.start_at(np.arange(2), np.zeros(2, int), np.zeros(2), np.array([0, np.pi]), [x, 0])
    seen = height_map(scene, ahead=(0.5,), left=(0,)).ravel()
    assert_allclose(seen, 0.5 * np.tan(np.radians(15)) * np.array([1, -1]), atol=0.01)


def test_the_curriculum_follows_success_and_failure():
    course, rng = Course(EVERYTHING, False), np.random.default_rng(0)
    curriculum, both = Curriculum(course, 2, testing=False), np.arange(2)
    for _ in range(10):
        curriculum.record(np.array([True, True]), np.array([False, True]))
    spots = np.array([curriculum.draw(both, rng)[:, 0] for _ in range(50)])
    assert spots[:, 0].min() > 25 and np.ptp(spots[:, 0]) > 50 and spots[:, 1].max() < 3


@pytest.mark.slow
def test_the_recipe_starts_as_the_tracker_and_resumes_exactly(tmp_path):
    def train(name, iterations, **more):
        return handspring.train(
            "args/terrain.txt", output_path=tmp_path / name, max_iters=iterations, set=SMALL, **more
        )

    scene = make_scene("--arg_file args/terrain.txt")
    seen, widened = scene.observer.observe(), handspring.load_policy(train("run", 0))
    tracker = handspring.load_policy("tracker")
    assert_allclose(widened.act(seen), tracker.act(seen[:, :260]), atol=1e-4)
    whole = train("whole", 2)
    train("run", 1, resume=True)
    assert weights(train("run", 2, resume=True)) == weights(whole)
    assert 0 < float(untimed_log(whole)[-1]["terrain_difficulty"]) < 0.5


@pytest.mark.slow
def test_a_checkpoint_keeps_its_image_and_the_page_draws_it(tmp_path, tiny_run):
    hills(tmp_path / "hills.png")
    run = tiny_run("args/ppo.txt", terrain=[str(tmp_path / "hills.png")])
    (tmp_path / "hills.png").unlink()
    main(["replay", str(run), "--seconds", "0.1", "--html", str(tmp_path / "a.html")])
    text = (tmp_path / "a.html").read_text()
    recording = json.loads(re.search(r'>\s*(\{"geoms".*\})\s*<', text)[1])
    (shape,) = recording["terrain"]
    assert_array_equal(list(recording["meshes"][shape["meshId"]]), ["points", "faces"])


def test_leaving_the_map_is_reported_and_is_not_survival(tmp_path):
    Image.fromarray(np.tile(np.arange(16, dtype=np.uint8), (16, 1))).save(tmp_path / "slope.png")
    small = {"terrain": [str(tmp_path / "slope.png")], "terrain_width": 4, "terrain_height": 0.05}
    report = handspring.evaluate("terrain", 4, **small)
    assert (report["survival"], report["left_terrain"]) == (0, 1)
