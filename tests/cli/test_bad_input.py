"""Bad input exits 2 with one message, before anything is written."""

import json
import shlex
import subprocess
import sys

import pytest

from handspring.cli import main
from tests import toy_robots
from tests.support import TESTS, refusal, toy

AMP = "train --arg_file args/amp.txt"
COMMANDS = {
    "train arg_file args/amp.txt": "write --arg_file, with two plain dashes",
    "train --seed 1 arg_file args/amp.txt": "write --arg_file",
    f"{AMP} \u2014seed 1": "write --seed",
    f"{AMP} --motion_fiel x": "Did you mean --motion_file?",
    f"{AMP} --seed": "--seed needs a value",
    f"{AMP} --seed x": "the command line: --seed: Input should be a valid integer",
    f"{AMP} --seed 1 --seed 2": "given twice",
    f"{AMP} --max_minutes nan": "finite",
    f"{AMP} --time_lim_min 99": "must not be above --time_lim_max",
    f"{AMP} --scene imitat": "Did you mean imitate?",
    f"{AMP} --scene imitate": "AMP needs clips to imitate",
    f"{AMP} --scene strike_amp": "--strike_bodies",
    f"{AMP} --scene heading_amp_getup": "--getup_motion_ids",
    f"{AMP} --scene imitate_amp --env CartPole-v1": "exclude each other",
    f"{AMP} --motion_file builtin:wlak": "Did you mean builtin:walk?",
    f"{AMP} --fall_contact_bodies 15": "0 to 14",
    f"{AMP} --data_root absent": "no such folder",
    f"{AMP} --video a.mp4": "is for replays",
    f"{AMP} --train_agents false": "--model_files",
    f"{AMP} --resume": "holds no run",
    f"{AMP} --set Discont=1": "Did you mean Discount?",
    f"{AMP} --set Discount=1": "Discount: Input should be less than 1",
    f"{AMP} --set Discount": "Key=Value",
    f"{AMP} --set AgentType=AMPP": "Did you mean AMP?",
    f"{AMP} --set ExpParamsBeg.Nois=1": "unknown key ExpParamsBeg.Nois",
    f"{AMP} --set ActorNet=fc_2layer_256units": "Did you mean fc_2layers_256units?",
    f"{AMP} --set ActorNet.Layers=[99999]": "8192",
    f"{AMP} --set ActorNet.Layers=[8192,8192]": "hidden weights",
    f"{AMP} --set 'ActorNet.Layers=[\"lstm\"]'": "recurrent",
    f"{AMP} --set NumEnvs=1e9": "16384",
    f"{AMP} --set StepsizeSchedule=linear": "StepsizeAnnealSamples",
    "train --arg_file absent.txt": "Tried absent.txt, ",
    "train --scene imitate": "No agent",
    "train --agent_files args/agents/ppo.json": "Nothing to run",
    "train --arg_file args/ppo.txt --scene imitate_amp": "no reward of its own",
    "train --arg_file args/pg.txt --env CartPole-v1": "continuous actions",
    "train --arg_file args/pg.txt --env CartPol-v1": "CartPole",
    f"train --arg_file args/pg.txt --env '{toy('Pixels')}'": "shows images",
    f"train --arg_file args/pg.txt --env '{toy('Buttons')}'": "needs continuous actions",
    f"train --arg_file args/pg.txt --env '{toy('Eco')}'": "Did you mean Echo?",
    "eval": "needs CHECKPOINT",
    "eval one two": "takes one checkpoint, but got 'one' and 'two'",
    "record walk": "needs -o",
    "eval x --episodes 0": "--episodes: Input should be greater than or equal to 1",
    "inspect x --bogus": "unknown key --bogus",
    "trian": "Did you mean train?",
}


@pytest.mark.parametrize(("command", "cause"), COMMANDS.items())
def test_a_bad_command(command, cause, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert cause in refusal(capsys, *shlex.split(command))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("flag", "content", "cause"),
    [
        ("arg_file", "--seed 1\nscene imitate", "line 2: write --scene"),
        ("arg_file", "\n\n--seed -1", "line 3: --seed: Input should be greater"),
        ("arg_file", '--motion_file "a b', "line 1: a quote"),
        ("arg_file", "--motion_file my clip.txt", "Quote a path with spaces"),
        ("arg_file", "# nothing", "holds no keys"),
        ("agent_files", "[]", "expected a JSON object"),
        ("agent_files", "{}", "AgentType: this key is required"),
        ("motion_file", '{"Frames": []}', "Loop: this key is required"),
        ("motion_file", '{"Loop": "mirror", "Frames": []}', "'wrap' or 'none'"),
        ("motion_file", '{"Motions": [{"File": "x", "Wieght": 2}]}', "Did you mean Weight?"),
        ("character_files", '{"Loop": "wrap"}', "Skeleton: this key is required"),
        ("char_ctrl_files", '{"PDControllers": []}', "has 0 PDControllers"),
        ("terrain_file", '{"Type": "gaps"}', "only flat ground"),
    ],
)
def test_a_bad_file(flag, content, cause, tmp_path, capsys):
    (path := tmp_path / "bad.txt").write_text(content)
    recipe = [] if flag == "arg_file" else ["--arg_file", "args/amp.txt"]
    message = refusal(capsys, "train", *recipe, f"--{flag}", path)
    assert str(path) in message and cause in message


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"Parent": 9}, "joint right_knee: Parent must be an earlier joint"),
        ({"TorqueLim": 0}, "joint right_knee: give it a TorqueLim"),
        ({"Type": "prismatic"}, "Skeleton.Joints.4.Type"),
        ({"Name": "neck"}, "repeated name"),
    ],
)
def test_a_bad_joint(change, cause, tmp_path, capsys):
    character = json.loads((TESTS.parent / "motion/data/humanoid.json").read_text())
    character["Skeleton"]["Joints"][4] |= change
    (path := tmp_path / "character.txt").write_text(json.dumps(character))
    assert cause in refusal(capsys, *AMP.split(), "--character_files", path)


@pytest.mark.parametrize(
    ("words", "status"),
    [
        ("train --help", 0),
        (f"{AMP} --scene imitate", 2),
        (f"{AMP} --motion_file broken.bvh", 2),
        (f"{AMP} --character_files broken.xml", 2),
    ],
)
def test_bad_input_and_help_wait_for_no_slow_import(words, status, tmp_path):
    for name in ("broken.bvh", "broken.xml"):
        (tmp_path / name).write_text("broken")
    slow = dict.fromkeys(["tensorflow", "scipy.spatial", "scipy.ndimage"])
    program = f"import sys; sys.modules |= {slow}; from handspring.cli import main; main()"
    command = [sys.executable, "-c", program, *words.split()]
    assert subprocess.run(command, capture_output=True, cwd=tmp_path).returncode == status


@pytest.mark.slow
def test_doctor_passes_here_and_fails_when_a_required_part_does(capsys, monkeypatch):
    main(["doctor"])
    assert "ok       learning" in capsys.readouterr().out
    monkeypatch.setattr("handspring.gym_scenes.make_single", None)
    with pytest.raises(SystemExit, match="1"):
        main(["doctor"])
    assert "FAILED   physics" in capsys.readouterr().out


@pytest.mark.slow
def test_a_start_that_cannot_be_used_is_refused_for_its_real_cause(tmp_path, capsys):
    pytest.importorskip("onnx")
    main(["export", "walk", "-o", str(tmp_path / "walk.onnx")])
    message = refusal(capsys, *AMP.split(), "--model_files", tmp_path / "walk.onnx")
    assert "an ONNX file" in message and "damaged" not in message
    (tmp_path / "other.xml").write_text(toy_robots.biped(ankle_roll=False))
    words = ["--character_files", tmp_path / "other.xml", "--output_path", tmp_path / "run"]
    message = refusal(capsys, "train", "--arg_file", "args/g1.txt", *words, "--max_iters", 0)
    assert "with 29 joints" in message and '--model_files ""' in message
