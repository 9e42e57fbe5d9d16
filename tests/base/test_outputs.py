"""No command destroys an input, a checkpoint or an older output."""

import os
import re
import resource
import shutil
import signal
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from handspring.base.errors import InputError
from handspring.cli import main
from handspring.commands.options import Output, flag_of
from handspring.config.descriptions import descriptions
from handspring.config.options import ReplayOptions, parse_options
from handspring.replay.display.video import open_gl
from handspring.replay.outputs import OUTPUTS
from handspring.run.launch import open_runs
from tests.cli.test_flags import MODELS
from tests.support import TESTS, refusal, set_words, tiny_settings, train_tiny

NEWEST, OLDER = "run/checkpoints/00000002.safetensors", "run/checkpoints/00000000.safetensors"
SCENE = "--arg_file scene.txt"
SCENE_FILES = ["scene.txt", "set.json", "clip.txt", "body.json"]
# A command that works in the `project` folder, and the files that it reads there.
USES = {
    "draft": ("draft dog.xml", ["dog.xml"]),
    "blender": ("blender", []),
    "train": (
        f"train --train_agents false --model_files run --seconds 0.1 {SCENE}",
        [NEWEST, *SCENE_FILES],
    ),
    "replay": (f"replay run --seconds 0.1 {SCENE}", [NEWEST, *SCENE_FILES]),
    "record": (f"record run --episodes 1 {SCENE}", [NEWEST, *SCENE_FILES]),
    "simulate": ("simulate clip.txt --policy run --no_search --seconds 0.1", [NEWEST, "clip.txt"]),
    "steer": (
        "steer set.json --policy tracker --path path.csv --seconds 0.1",
        ["set.json", "path.csv"],
    ),
    "export": ("export run", [NEWEST]),
    "motion import": (
        "motion import take.bvh --character_files body.json",
        ["take.bvh", "body.json"],
    ),
    "motion view": (f"motion view set.json --seconds 0.1 {SCENE}", SCENE_FILES),
    "sim2sim": (
        "sim2sim out --character_files dog.xml --motion_file trot.npz --seconds 0.1",
        ["out/params/deploy.yaml", "dog.xml", "trot.npz"],
    ),
    "plot": ("plot run", ["run/log.csv"]),
}


def outputs_of(model):
    fields = model.flags().items()
    return {key: mark for key, field in fields for mark in field.metadata if type(mark) is Output}


def output_flags():
    """(command, flag, suffix) for everything that the options say can be written."""
    every = [suffix for kind in OUTPUTS.values() for suffix in kind.suffixes]
    for command, model in MODELS.items():
        flags = {flag_of(key): mark.suffixes or every for key, mark in outputs_of(model).items()}
        flags |= {f"--{key}": kind.suffixes for key, kind in OUTPUTS.items() if key in model.shares}
        for flag, ends in flags.items():
            # These commands share all their writers with replay, so one format each will do.
            tried = list(ends)[:1] if command in ("train", "motion view", "steer") else ends
            yield from ((command, flag, suffix) for suffix in tried)


@pytest.fixture(scope="module")
def template(tiny_run, robots, tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    shutil.copytree(tiny_run("args/ppo.txt"), folder / "run")
    shutil.copy(TESTS.parent / "motion/data/humanoid.json", folder / "body.json")
    for name in ("clip.txt", "take.bvh"):
        main(["motion", "view", "builtin:walk", "--seconds", "1", "--export", str(folder / name)])
    (folder / "set.json").write_text('{"Motions": [{"File": "clip.txt"}]}')
    (folder / "path.csv").write_text("0, 1, 0\n")
    (folder / "scene.txt").write_text("--motion_file set.json\n--character_files body.json")
    dog, trot = shutil.copy(robots / "quadruped.xml", folder / "dog.xml"), folder / "trot.npz"
    words = ["--character_files", dog, "--motion_fps", 60, "-o", trot]
    main(["motion", "import", *map(str, [robots / "trot.txt", *words])])
    run = tiny_run("args/go2.txt", character_files=dog, motion_file=trot, max_iters=0)
    main(["export", str(run), "--deploy", str(folder / "out")])
    return folder


@pytest.fixture
def project(template, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(template, tmp_path / "project"))


def contents():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@contextmanager
def nothing_changes():
    before = contents()
    yield
    assert contents() == before


@contextmanager
def full_disk():
    limits, before = resource.getrlimit(resource.RLIMIT_FSIZE), sys.dont_write_bytecode
    sys.dont_write_bytecode = True
    resource.setrlimit(resource.RLIMIT_FSIZE, (200, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        sys.dont_write_bytecode = before


def test_no_output_flag_is_overlooked():
    assert {command for command, _, _ in output_flags()} == USES.keys()
    assert ReplayOptions.model_fields.keys() - OUTPUTS.keys() == {"seconds", "rig", "root_motion"}
    for model in MODELS.values():
        texts = descriptions(model).items()
        writing = {key for key, text in texts if re.search("to write|^Write", text)}
        # test_deploy.py checks the first, and the second names no file.
        assert writing - {"deploy", "trainer"} <= outputs_of(model).keys()


@pytest.mark.slow
@pytest.mark.parametrize(("command", "flag", "suffix"), list(output_flags()))
def test_files_survive_a_collision_or_a_failed_write(command, flag, suffix, project, capsys):
    text, inputs = USES[command]
    if flag == "--states":  # a policy's preview keeps none
        text, inputs = "simulate clip.txt --seconds 0.1", ["clip.txt"]
    if flag == "--save_props":
        box = '<geom type="box" pos="3.1 3.1 0.2" size="0.21 0.21 0.2"/>'
        Path("box.xml").write_text(f"<mujoco><worldbody>{box}</worldbody></mujoco>")
        text, inputs = "simulate clip.txt --seconds 0.1 --props box.xml", ["clip.txt", "box.xml"]
    if flag == "--save_body":
        text, inputs = "simulate take.bvh --body rig --seconds 0.1", ["take.bvh"]
    if suffix == ".fbx" and not (os.environ.get("HANDSPRING_BLENDER") or shutil.which("blender")):
        pytest.skip("no Blender")
    output = Path(f"out{suffix}")
    words = [*text.split(), flag, str(output)]
    victims = [(name, link) for name in inputs for link in (os.symlink, os.link)]
    for name, link in [*victims, (OLDER, os.symlink), ("run/config.json", os.symlink)]:
        link(name, output)
        with nothing_changes():
            of_a_run = name.startswith("run/") and link is os.symlink
            cause = "a run's checkpoint or record" if of_a_run else "is an input"
            assert cause in refusal(capsys, *words), name
        output.unlink()

    if suffix in OUTPUTS["video"].suffixes:
        try:
            open_gl().free()
        except InputError:
            pytest.skip("no OpenGL")
    output.write_text("older")
    main(words)
    assert output.stat().st_size > 200
    with nothing_changes(), full_disk():
        assert "cannot be written" in refusal(capsys, *words)


@pytest.mark.parametrize("name", [NEWEST, OLDER, "run/checkpoints/best.safetensors"])
def test_export_cannot_pass_for_a_checkpoint(name, project, capsys):
    with nothing_changes():
        assert "Choose another name" in refusal(capsys, "export", "run", "-o", name)


def test_a_clip_in_a_folder_is_refused_at_once_and_not_skipped(project, capsys):
    Path("clips").mkdir()
    for name in ("a.bvh", "b.bvh"):
        shutil.copy("take.bvh", f"clips/{name}")
    main(["motion", "check", "clips"])  # so that the next command finds them in the cache
    message = refusal(capsys, "motion", "view", "clips", "--export", "clips/b.bvh")
    assert "is an input" in message and "Skipped" not in message


def test_a_models_mesh_survives(project, capsys):
    Path("foot.obj").write_text(
        "v 0 0 0\nv 1 0 0\nv 0 1 0\nv 0 0 1\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n"
    )
    shape = '<collision><geometry><mesh filename="foot.obj"/></geometry></collision>'
    Path("robot.urdf").write_text(f'<robot name="r"><link name="a">{shape}</link></robot>')
    os.link("foot.obj", "out.txt")
    words = ["motion", "view", "clip.txt", "--character_files", "robot.urdf", "--export", "out.txt"]
    with nothing_changes():
        assert "is an input" in refusal(capsys, *words)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--agent_files config.json --output_path .", "config.json exists"),
        ("--output_path old --dump_rollouts", "00000001.npz exists"),
        ("--output_path clip.txt/run", "not a folder"),
        ("--output_path new --int_output_path clip.txt", "not a folder"),
        ("--output_path new --int_output_path run/checkpoints", "a run keeps its own files"),
        ("--output_path new --int_output_path new/checkpoints", "a run keeps its own files"),
        ("--output_path best --model_files best/checkpoints/best.safetensors", "already holds"),
        ("--output_path best --resume", "would replace best.safetensors"),
        ("--output_path dead --resume --agent_files dead/config.json", "is an input"),
    ],
)
def test_training_replaces_nothing(words, cause, project, capsys):
    for folder in ("old/rollouts", "best/checkpoints", "dead/checkpoints"):
        Path(folder).mkdir(parents=True)
    for folder in (".", "dead"):
        shutil.copy(TESTS.parent / "args/agents/ppo.json", f"{folder}/config.json")
    shutil.copy(NEWEST, "best/checkpoints/best.safetensors")
    Path("old/rollouts/00000001.npz").write_text("mine")
    for folder in ("best", "dead"):
        Path(folder, ".lock").touch()
    small = set_words(tiny_settings("args/ppo.txt"))
    with nothing_changes():
        assert cause in refusal(
            capsys, "train", "--arg_file", "args/ppo.txt", *small, *words.split()
        )


@pytest.mark.slow
def test_runs_that_share_a_policy_folder_keep_their_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    options = {"int_output_path": "kept", "set": {"IntOutputIters": 1}}
    train_tiny("args/pg.txt", "a", max_iters=1, **options)
    first = Path("kept/00000001.safetensors").read_bytes()
    train_tiny("args/pg.txt", "b", max_iters=1, seed=1, **options)
    train_tiny("args/pg.txt", "b", resume=True, **options)
    assert Path("kept/00000001.safetensors").read_bytes() == first
    kept = sorted(str(path.with_suffix("")) for path in Path("kept").rglob("*.safetensors"))
    assert kept == ["kept/00000001", "kept/001/00000001", "kept/001/00000002"]

    words = ["--arg_file", "args/pg.txt", "--int_output_path", "live", "--set", "IntOutputIters=1"]
    options = parse_options(words)
    with closing(open_runs(options)) as one, closing(open_runs(options)) as other:
        assert [next(one).policies.path, next(other).policies.path] == [
            Path("live"),
            Path("live/001"),
        ]


@pytest.mark.slow
def test_init_leaves_no_fragment_for_the_next_try_to_keep(project, capsys):
    main(["init", "whole"])
    with full_disk():
        assert "cannot be written" in refusal(capsys, "init", "mine")
    main(["init", "mine"])
    for path in Path("whole").rglob("*.*"):
        assert Path("mine", *path.parts[1:]).read_bytes() == path.read_bytes()


@pytest.mark.slow
def test_a_tilde_means_the_home_folder_in_every_path(project, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(Path.cwd()))
    (elsewhere := tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(elsewhere)
    small = " ".join(word.replace(" ", "") for word in set_words(tiny_settings("args/ppo.txt")))
    for text in [
        "replay ~/run --seconds 0.1 --html=~/t.html --export=~/t.txt --motion_file=~/clip.txt",
        "replay ~/run --seconds 0.1 --export ~/u.txt --data_root=~ --arg_file=scene.txt",
        "export ~/run --output=~/p.safetensors",
        "plot ~/run --output=~/p.svg",
        "motion import ~/take.bvh --output=~/i.txt --character_files=~/body.json",
        "init ~/mine",
        "train --arg_file args/ppo.txt --max_iters 1 --model_files=~/run --output_path=~/new "
        f"--int_output_path=~/kept {small} IntOutputIters=1",
    ]:
        main(text.split())
    assert not list(elsewhere.iterdir())
    for name in ("t.html", "t.txt", "p.svg", "i.txt", "new/log.csv", "kept/00000001.safetensors"):
        assert (tmp_path / "project" / name).exists()


@pytest.mark.slow
def test_escape_codes_in_a_name_are_never_printed(project, capsys):
    name = "a\x1b]0;x\x07\x9b\u202e"
    shutil.copy("take.bvh", f"{name}.bvh")
    refusals = refusal(capsys, "inspect", f"{name}?") + refusal(capsys, "list", name)
    main(["motion", "import", f"{name}.bvh", "-o", f"{name}.txt"])
    main(["motion", "check", f"{name}.txt"])
    main(["init", name])
    train_tiny("args/ppo.txt", f"{name}/run", motion_file=f"{name}.txt", max_iters=0)
    main(["inspect", f"{name}/run"])
    main(["plot", str(shutil.copytree("run", f"{name}2")), "-o", "curves.svg"])
    printed = refusals + "".join(capsys.readouterr()) + Path("curves.svg").read_text()
    assert not set(printed) & set("\x1b\x07\x9b\u202e")
    assert printed.count(r"a\x1b]0;x\x07\x9b\u202e") >= 7


@pytest.mark.slow
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
@pytest.mark.parametrize(
    ("words", "during"),
    [
        ("motion view builtin:walk --seconds 0.1 --html out.html", "os.fsync"),
        ("motion check clips.zip", "shutil.copyfileobj"),
    ],
)
def test_a_signal_leaves_no_draft_and_no_unpacked_archive(words, during, name, tmp_path):
    main(["motion", "view", "builtin:walk", "--seconds", "1", "--export", str(tmp_path / "a.bvh")])
    shutil.make_archive(tmp_path / "clips", "zip", tmp_path, "a.bvh")
    before = set(tmp_path.iterdir())
    program = (
        "import os, shutil, signal; from handspring.cli import main;"
        f"signal.signal(signal.{name}, signal.SIG_DFL);"
        f"{during} = lambda *_: signal.raise_signal(signal.{name}); main()"
    )
    settings = {"cwd": tmp_path, "env": os.environ | {"TMPDIR": str(tmp_path)}}
    done = subprocess.run([sys.executable, "-c", program, *words.split()], **settings)
    assert done.returncode == 128 + signal.Signals[name] and set(tmp_path.iterdir()) == before
