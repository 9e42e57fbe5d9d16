import os

import pytest

from handspring.motion.formats.fbx.writer import BLENDER_VARIABLE


@pytest.fixture(scope="session")
def bpy_python():
    """An interpreter that has Blender as a module. `make test-all` installs one."""
    if "python" not in (program := os.environ.get(BLENDER_VARIABLE, "")).rpartition("/")[2]:
        pytest.skip(f"{BLENDER_VARIABLE} does not name a Python that has bpy")
    return program


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
