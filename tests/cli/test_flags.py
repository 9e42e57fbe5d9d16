"""Every flag that a command accepts is in its help and has an effect, or else draws a warning."""

import argparse
import ast
import inspect
import re
import shutil

import pytest

import handspring
from handspring.cli import main
from handspring.cli.parser import build_parser
from handspring.config.effects import COMMAND_KEYS, NEWER_KEYS
from handspring.config.options import KEYS, parse_options
from handspring.envs.tasks.configs import SceneKeys
from handspring.envs.tasks.presets import PRESETS
from handspring.motion.characters.controller import default_controller
from handspring.run.launch import open_runs
from tests.support import TESTS, refusal


def all_commands(parser=None, name=""):
    parser = parser or build_parser()
    groups = [a for a in parser._actions if isinstance(a, argparse._SubParsersAction)]
    if not groups:
        return {name.strip(): parser}
    found = [all_commands(sub, f"{name} {word}") for word, sub in groups[0].choices.items()]
    return {command: sub for some in found for command, sub in some.items()}


COMMANDS = all_commands()
RUNNABLE = {
    "steer": "steer builtin:walk --seconds 0.1 --json",
    "eval": "eval walk --episodes 1",
    "record": "record walk --episodes 1 -o out.npz",
    "replay": "replay walk --seconds 0.1 --export out.txt",
    "motion view": "motion view builtin:walk --seconds 0.1 --export out.txt",
}
# For the keys whose default cannot be typed. Any other takes 1.
VALUES = {"set": "A=1", "env_kwargs": "a=1", "scene": "kin_char", "terrain_file": "plane.json"}


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "plane.json").write_text('{"Type": "plane"}')


def typed(key):
    default = KEYS[key].default
    if key in VALUES or default in (None, []):
        return [f"--{key}", VALUES.get(key, "1")]
    return [f"--{key}", *map(str, default if isinstance(default, list) else [default])]


def warned_about(text):
    lines = [line for line in text.splitlines() if re.search("ha(s|ve) no effect", line)]
    return {key for line in lines for key in re.findall(r"--(\w+)", line.split(" no effect")[0])}


@pytest.mark.parametrize("command", COMMANDS)
def test_help_explains_every_flag_and_others_are_refused(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([*command.split(), "--help"])
    listed = set(re.findall(r"^  --(\w+) +\S", capsys.readouterr().out, re.MULTILINE))
    assert listed >= COMMAND_KEYS.get(command, set())
    assert command == "train" or not listed & KEYS.keys() - COMMAND_KEYS.get(command, KEYS.keys())
    assert all(action.help for action in COMMANDS[command]._actions)
    needed = [a for a in COMMANDS[command]._actions if a.required]
    ending = {a: next(iter(getattr(a, "suffixes", [])), ".txt") for a in needed}
    words = [word for a in needed for word in (*a.option_strings[:1], f"x{ending[a]}")]
    assert "--bogus" in refusal(capsys, *command.split(), *words, "--bogus")


@pytest.mark.parametrize("command", sorted(COMMANDS.keys() - {"train"}))
def test_a_command_reads_each_flag_of_its_own(command):
    parser = COMMANDS[command]
    run = parser.get_default("run")
    source = inspect.getsource(
        inspect.getmodule(run) if "motion " in command or command == "sim2sim" else run
    )
    read = {node.attr for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Attribute)}
    if "ImportOptions" in source:
        read |= inspect.getmodule(run).ImportOptions.__dataclass_fields__.keys()
    assert {action.dest for action in parser._actions} - {"help"} <= read


@pytest.mark.parametrize("command", RUNNABLE)
def test_a_shared_flag_that_the_command_does_not_list_draws_a_warning(command, capsys):
    assert RUNNABLE.keys() == COMMAND_KEYS.keys() - {"train"}
    idle = KEYS.keys() - COMMAND_KEYS[command] - NEWER_KEYS
    if command in ("motion view", "steer"):  # these set the first two, and refuse the others
        idle -= {"scene", "motion_file", "env", "env_kwargs", "horizon"}
    main([*RUNNABLE[command].split(), *(word for key in idle for word in typed(key))])
    assert warned_about(capsys.readouterr().err) == idle
    main(RUNNABLE[command].split())
    assert "no effect" not in capsys.readouterr().err
    assert "--seeds has no effect" in refusal(capsys, *RUNNABLE[command].split(), "--seeds", 1)


def test_every_shared_flag_that_draws_no_warning_is_read():
    folders = [TESTS.parent / name for name in ("handspring", "envs")]
    sources = [path for folder in folders for path in folder.rglob("*.py")]
    nodes = [node for path in sources for node in ast.walk(ast.parse(path.read_text()))]
    read = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    assert COMMAND_KEYS["train"] <= read


def test_a_new_key_is_refused_where_it_has_no_effect():
    assert len(KEYS.keys() - NEWER_KEYS) == 101, "Add the new key to NEWER_KEYS."


@pytest.mark.parametrize(
    ("words", "idle"),
    [
        ("--arg_file args/pg.txt --motion_file nope.bvh --tar_speed 2", "motion_file tar_speed"),
        ("--arg_file args/ppo.txt --env Hopper-v5 --frame_stack 2", ""),
        ("--arg_file mine.txt", "character_files"),
        ("--arg_file args/pg.txt --demo_episodes 2 --world_scale 4", "demo_episodes world_scale"),
        ("--arg_file args/pg.txt --int_output_path kept --set IntOutputIters=0", "int_output_path"),
        ("--resume --output_path run --model_files nope --max_iters 9", "model_files"),
    ],
)
def test_training_warns_of_flags_that_its_agent_or_environment_ignores(
    words, idle, tiny_run, tmp_path, caplog
):
    shutil.copytree(tiny_run("args/pg.txt"), "run")
    recipe = (TESTS.parent / "args/pg.txt").read_text()
    (tmp_path / "mine.txt").write_text(recipe + "--character_files robot.urdf")
    next(open_runs(parse_options(words.split())))
    assert warned_about(caplog.text) == set(idle.split())


def test_scene_flags_on_a_gymnasium_run_draw_a_warning(tiny_run, capsys, caplog):
    run = tiny_run("args/pg.txt")
    main(["eval", str(run), "--episodes", "1", "--physics_refine", "8", "--physics_rate", "60"])
    assert warned_about(capsys.readouterr().err) == {"physics_refine", "physics_rate"}
    caplog.clear()
    handspring.evaluate(run, episodes=1, motion_file="nope", max_iters=1)
    handspring.make_env(env="CartPole-v1", tar_speed=2, device="cpu")
    assert warned_about(caplog.text) == {"motion_file", "max_iters", "tar_speed", "device"}


def test_flags_may_come_before_the_checkpoint_and_in_other_spellings(tmp_path):
    main(["replay", "--export", "a b.txt", "--enable_rand_rot_reset", "walk", "--SECONDS", "0.1"])
    assert (tmp_path / "a b.txt").exists()


@pytest.mark.parametrize("command", RUNNABLE)
def test_each_listed_flag_that_names_a_file_opens_it(command, capsys):
    files = [key for key in COMMAND_KEYS[command] if key.endswith(("_file", "_files", "data_root"))]
    assert len(files) >= 4
    for key in files:
        assert "absent: no such" in refusal(capsys, *RUNNABLE[command].split(), f"--{key}=absent")


@pytest.mark.parametrize("scene", PRESETS)
def test_each_of_a_tasks_flags_changes_its_terms(scene, humanoid):
    preset, controller = PRESETS[scene], default_controller(humanoid, True)
    usual = SceneKeys()
    for key in {key for config in preset.configs for key in config.model_fields}:
        value = getattr(usual, key)
        other = [9, *value[1:]] if isinstance(value, list) else 0 if value is True else 0.77
        changed = usual.model_copy(update={key: "positions" if value == "velocities" else other})
        assert preset.terms(changed, controller) != preset.terms(usual, controller), key
