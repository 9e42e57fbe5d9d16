"""Every flag that a command accepts is in its help and has an effect, and any other is refused."""

import ast
import contextlib
import inspect
import re
import shutil
from functools import partial
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import handspring
from handspring.cli import main
from handspring.commands import COMMANDS, find_command
from handspring.config.arg_file import parse_command_line
from handspring.config.descriptions import descriptions
from handspring.config.effects import TRAIN
from handspring.config.options import KEYS, parse_options
from handspring.envs.tasks.configs import SceneKeys
from handspring.envs.tasks.flags import BY_CONFIG
from handspring.envs.tasks.presets import PRESETS
from handspring.motion.characters.controller import Sensing
from handspring.motion.retarget.options import ImportOptions
from handspring.replay.outputs import OUTPUTS
from handspring.run.launch import open_runs
from tests.support import TESTS, refusal

MODELS = {command: find_command(command)[1] for command in COMMANDS}
RUNNABLE = {
    "steer": "steer builtin:walk --seconds 0.1 --json",
    "eval": "eval walk --episodes 1",
    "record": "record walk --episodes 1 -o out.npz",
    "replay": "replay walk --seconds 0.1 --export out.txt",
    "motion view": "motion view builtin:walk --seconds 0.1 --export out.txt",
}


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def warned_about(text):
    return set(re.findall(r"--(\w+) has no effect", text))


@pytest.mark.parametrize("command", COMMANDS)
def test_help_explains_every_flag_and_others_are_refused(command, capsys):
    model = MODELS[command]
    with pytest.raises(SystemExit, match="0"):
        main([*command.split(), "--help"])
    listed = set(re.findall(r"^  (?:-o, )?--(\w+) +\S", capsys.readouterr().out, re.MULTILINE))
    assert listed == {*model.flags(), *model.shares} - {model.positional}
    assert all(descriptions(model).values())
    assert "--bogus" in refusal(capsys, *command.split(), "--bogus")
    for key in KEYS.keys() - listed:
        assert f"--{key} has no effect" in refusal(capsys, *command.split(), f"--{key}", 1)


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_reads_each_flag_of_its_own(command):
    run, model = find_command(command)
    # A group of flags may be read by the class that declares it.
    groups = [base for base in model.__bases__ if base.__name__ != "CommandOptions"]
    source = "".join(inspect.getsource(inspect.getmodule(part)) for part in (run, *groups))
    read = {node.attr for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Attribute)}
    if "import_options" in source:
        read |= ImportOptions.__dataclass_fields__.keys()
    assert not model.model_fields.keys() - {"as_json"} - read


@pytest.mark.parametrize("command", RUNNABLE)
def test_an_arg_file_may_hold_keys_that_the_command_does_not_take(command, tmp_path, capsys):
    (tmp_path / "mine.txt").write_text("--seeds 1 2\n--max_iters 3\n--world_scale 4")
    main([*RUNNABLE[command].split(), "--arg_file", "mine.txt"])
    assert "no effect" not in capsys.readouterr().err


@pytest.mark.slow
def test_every_shared_flag_is_read():
    folders = [TESTS.parent / name for name in ("handspring", "envs", "motion")]
    sources = [path for folder in folders for path in folder.rglob("*.py")]
    nodes = [node for path in sources for node in ast.walk(ast.parse(path.read_text()))]
    read = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    read |= {name for own in BY_CONFIG.values() for flag in own for name in flag.names.split()}
    assert read >= TRAIN - OUTPUTS.keys()  # which are read by name


@pytest.mark.parametrize(
    ("words", "idle"),
    [
        ("--arg_file args/ppo.txt --env Hopper-v5 --frame_stack 2", ""),
        ("--arg_file mine.txt --set IntOutputIters=0", "character_files int_output_path"),
        ("--resume --output_path run --model_files nope --max_iters 9", "model_files"),
    ],
)
def test_training_warns_of_an_arg_files_idle_keys_and_of_a_repeated_start(
    words, idle, tiny_run, tmp_path, caplog
):
    shutil.copytree(tiny_run("args/pg.txt"), "run")
    recipe = (TESTS.parent / "args/pg.txt").read_text()
    (tmp_path / "mine.txt").write_text(recipe + "--character_files a.urdf --int_output_path kept")
    next(open_runs(parse_options(words.split())))
    assert warned_about(caplog.text) == set(idle.split())


@pytest.mark.parametrize(
    "words",
    [
        "--motion_file nope.bvh",
        "--tar_speed 2",
        "--demo_episodes 2",
        "--int_output_path kept --set IntOutputIters=0",
    ],
)
def test_training_refuses_flags_that_its_agent_or_environment_ignores(words, capsys, tmp_path):
    message = refusal(capsys, "train", "--arg_file", "args/pg.txt", *words.split())
    assert f"{words.split()[0]} has no effect" in message
    assert not list(tmp_path.iterdir())


def test_scene_flags_on_a_gymnasium_run_are_refused(tiny_run, capsys):
    run = tiny_run("args/pg.txt")
    for flag in ("--physics_refine", "--physics_rate"):
        assert f"{flag} has no effect" in refusal(capsys, "eval", run, flag, 60)
    for call, keys in [
        (partial(handspring.evaluate, run), {"motion_file": "nope", "max_iters": 1}),
        (partial(handspring.make_env, env="CartPole-v1"), {"tar_speed": 2, "device": "cpu"}),
    ]:
        for key, value in keys.items():
            with pytest.raises(handspring.InputError, match=f"--{key} has no effect"):
                call(**{key: value})


@pytest.mark.parametrize(
    ("command", "words", "expected"),
    [
        ("steer", "--terrain stairs --json", {"clips": "args/datasets/steering.json"}),
        ("steer", "--fall_contact_bodies root chest", {"clips": "args/datasets/steering.json"}),
        ("steer", "--json mine", {"clips": "mine", "as_json": True}),
        (
            "steer",
            "--json false --path=a=b seed",
            {"clips": "seed", "as_json": False, "path": "a=b"},
        ),
        ("simulate", "-o a.txt b.bvh -o c.txt", {"output": [Path("a.txt"), Path("c.txt")]}),
        ("plot", "output -o a.png other --x Iteration", {"runs": ["output", "other"]}),
        ("motion import", "--up_axis -Y --facing -90 a.bvh", {"file": "a.bvh", "facing": -90}),
        (
            "sim2sim",
            "--character_files a --motion_file b --friction 0.5 1 out",
            {"friction": (0.5, 1), "folder": Path("out")},
        ),
    ],
)
def test_each_flag_takes_only_its_own_words(command, words, expected):
    model = MODELS[command]
    arguments = parse_command_line(words.split(), KEYS | model.flags(), model.positional)
    assert dict(model.fill(arguments, command)).items() >= expected.items()


@pytest.mark.slow
@given(st.sampled_from(list(COMMANDS)), st.data())
def test_any_words_give_options_or_a_refusal(command, data):
    model = MODELS[command]
    flags = st.sampled_from([f"--{key}" for key in sorted({*model.flags(), *model.shares, "x"})])
    values = st.sampled_from(["", "-", "--", "-o", "1", "-1", "nan", "1e999", "true", "a.npz", "="])
    words = data.draw(st.lists(flags | values | st.text(max_size=3), max_size=6))
    with contextlib.suppress(handspring.InputError):
        arguments = parse_command_line(words, KEYS | model.flags(), model.positional)
        assert isinstance(model.fill(arguments, command), model)


@pytest.mark.parametrize(("typed", "last"), [("", 14), ("--time_lim_max 3", 3)])
def test_a_typed_time_limit_holds_to_the_end_of_training(typed, last):
    keys = parse_options(["--arg_file", "args/tracking.txt", *typed.split()]).scene
    assert (keys.time_end_lim_max or keys.time_lim_max) == last


def test_flags_may_come_before_the_checkpoint_and_in_other_spellings(tmp_path):
    main(["replay", "--export", "a b.txt", "--enable_rand_rot_reset", "walk", "--SECONDS", "0.1"])
    assert (tmp_path / "a b.txt").exists()


@pytest.mark.parametrize("command", RUNNABLE)
def test_each_listed_flag_that_names_a_file_opens_it(command, capsys):
    files = [
        key for key in MODELS[command].shares if key.endswith(("_file", "_files", "data_root"))
    ]
    assert len(files) >= 4
    for key in files:
        assert "absent: no such" in refusal(capsys, *RUNNABLE[command].split(), f"--{key}=absent")


@pytest.mark.parametrize("scene", PRESETS)
def test_each_of_a_tasks_flags_changes_its_terms(scene):
    preset, sensing = PRESETS[scene], Sensing()
    usual = SceneKeys(scene=scene)
    of_clips = {"leads", "repeat"}  # tests/factories/test_stands.py shows what they change
    for key in {key for config in preset.takes for key in config.model_fields} - of_clips:
        value = getattr(usual, key)
        other = [9, *value[1:]] if isinstance(value, list) else 0 if value is True else 0.77
        changed = usual.model_copy(update={key: "positions" if value == "velocities" else other})
        assert preset.terms(changed, sensing) != preset.terms(usual, sensing), key
