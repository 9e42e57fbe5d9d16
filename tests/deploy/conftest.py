import json
import shutil

import pytest
import yaml

from handspring.cli import main
from tests.support import train_tiny

HISTORIES = {"joint_errors": {"History": 3}, "last_target": {"History": 2}, "hinge_angles": {}}
HISTORIES |= {"foot_offsets": {"History": 2}, "foot_velocities": {"History": 4}}
HISTORIES |= {"reference_outline": {"Seconds": [0, 0.2], "History": 2}}


@pytest.fixture(scope="session")
def deployed(robots, tmp_path_factory):
    """By recipe: a run, its deployment folder, and the flags that name its robot and its clip."""
    folder, made = tmp_path_factory.mktemp("deployed"), {}
    (folder / "more.json").write_text(json.dumps({"Observations": {"Actor": HISTORIES}}))
    for recipe, model, clip in (
        ("g1", "biped.xml", "walk.csv"),
        ("go2", "quadruped.xml", "trot.txt"),
    ):
        files = {"character_files": robots / model, "motion_file": robots / clip, "motion_fps": 60}
        own = {"scene_file": folder / "more.json", "model_files": ""} if recipe == "g1" else {}
        settings = {"ActorInitOutputScale": 0.2}
        run = train_tiny(f"args/{recipe}.txt", folder / recipe, set=settings, **files, **own)
        main(["export", str(run), "--deploy", str(out := folder / f"{recipe}_out"), "--force"])
        made[recipe] = run, out, [word for k, v in files.items() for word in (f"--{k}", str(v))]
    return made


def reported(capsys, *words):
    """A command's JSON. Its status must be 3 if that holds a failure, and else 0."""
    capsys.readouterr()
    try:
        status = main([*map(str, words), "--json"]) or 0
    except SystemExit as stopped:
        status = stopped.code
    said = capsys.readouterr()
    assert status in (0, 3), said.err
    report = json.loads(said.out)
    assert status == 3 * ("failure" in report)
    return report


def judged(capsys, folder, *words):
    report = reported(capsys, "sim2sim", folder, *words)
    assert ("failure" in report) == (report["completion"] < 1)
    return report


def settings_of(folder):
    return yaml.safe_load((folder / "params/deploy.yaml").read_text())


def edit_settings(folder, copy, **changes):
    path = shutil.copytree(folder, copy, symlinks=True) / "params/deploy.yaml"
    path.write_text(yaml.safe_dump(settings_of(folder) | changes, sort_keys=False))
    return copy
