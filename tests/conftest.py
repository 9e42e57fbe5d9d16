import gc
import hashlib
import os
import sys
from pathlib import Path

import filelock
import numpy as np
import pytest
from hypothesis import settings

from handspring.factories import stands
from handspring.motion.loading import load_character, load_clips
from handspring.solvers.runtime import start_tensorflow
from tests import toy_robots
from tests.mocap_server import local_downloads  # noqa: F401
from tests.support import start_quick_tensorflow, train_tiny

settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")


def pytest_collection_finish():
    if "tensorflow" in sys.modules:
        start_quick_tensorflow()
    gc.freeze()  # test modules import TensorFlow themselves; see `lasting_imports`


@pytest.fixture(scope="session", autouse=True)
def planned_leads():
    """Optimising a robot's leads takes seconds, so a test must ask with `--leads optimised`."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stands, "MOST_OPTIMISED", 0)
        yield


@pytest.fixture(scope="session")
def outside_data():
    """Other people's files, which the project does not ship."""
    folder = os.environ.get("HANDSPRING_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("HANDSPRING_TEST_DATA does not name a folder of outside data")
    return Path(folder).resolve()


@pytest.fixture
def float64():
    """Networks that are built during the test have double precision."""
    start_tensorflow()
    import keras

    def use(precision):
        keras.config.set_floatx(precision)
        keras.config.set_dtype_policy(precision)

    use("float64")
    yield
    use("float32")


@pytest.fixture(scope="session")
def humanoid():
    return load_character("builtin:humanoid", [])


@pytest.fixture(scope="session")
def walk(humanoid):
    return load_clips("builtin:walk", humanoid, [])[0]


@pytest.fixture(scope="session")
def tiny_run(tmp_path_factory):
    """`tiny_run(recipe, **options)` is a run folder of two small iterations. Do not change it."""
    own = tmp_path_factory.getbasetemp()
    shared = own.parent if "PYTEST_XDIST_WORKER" in os.environ else own

    def train(recipe, **options):
        run = shared / f"run-{hashlib.sha256(repr((recipe, options)).encode()).hexdigest()[:16]}"
        with filelock.FileLock(run.with_suffix(".lock")):
            if not run.exists():
                train_tiny(recipe, tmp_path_factory.mktemp("run"), **options).rename(run)
        return run

    return train


@pytest.fixture(scope="session")
def robots(tmp_path_factory):
    """A folder with `biped.xml` and its `walk.csv` at 60 frames a second, and with
    `quadruped.xml` and a dog's `trot.txt`."""
    folder = tmp_path_factory.mktemp("robots")
    (folder / "biped.xml").write_text(toy_robots.biped())
    (folder / "quadruped.xml").write_text(toy_robots.quadruped())
    (walk,) = load_clips("builtin:walk", load_character("biped.xml", [folder]), [])
    np.savetxt(folder / "walk.csv", toy_robots.as_csv_rows(walk.qpos), delimiter=",")
    np.savetxt(folder / "trot.txt", toy_robots.dog_keypoints(), delimiter=",\t")
    return folder
