"""The JSON and arg-file parsers, on files as people save them."""

import contextlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from handspring.base.errors import InputError
from handspring.base.files import parse_json, read_text
from handspring.base.paths import DATA_ROOT
from handspring.config.agent_file import load_agent
from handspring.config.options import parse_options

SAVED_AS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf16": lambda text: text.encode("utf-16"),
    "utf16_be_without_bom": lambda text: text.encode("utf-16-be"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "tabs": lambda text: text.replace(" ", "\t").encode(),
    "hard_spaces": lambda text: text.replace(" ", "\u00a0").encode(),
    "padded": lambda text: text.replace("\n", "  \n\n  ").encode(),
    "comments": lambda text: text.replace("\n", "  # it's a \"note\n").encode(),
    "upper_case": lambda text: text.upper().encode(),
    "lower_case": lambda text: text.lower().encode(),
}
ARGS = "--scene imitate_amp\n--enable_rand_rot_reset true\n--target_min -1 2 3\n--max_samples 3e6\n"

documents = st.recursive(
    st.none() | st.integers() | st.text('ab"\\/*#,]} \n'),
    lambda inner: st.lists(inner) | st.dictionaries(st.text('ab"/#,}'), inner),
    max_leaves=10,
)


@pytest.mark.slow
@given(documents)
def test_comments_and_trailing_commas_change_nothing(document):
    text = json.dumps([document, 1], indent=1)
    decorated = text.replace("\n", ' /* a, "b */ // c"\n')[:-1] + ",]"
    assert parse_json(text, "f") == parse_json(decorated, "f") == [document, 1]


@given(st.text('{}[]",:/*#\\ \n1ae-'))
def test_any_text_is_json_or_a_message(text):
    try:
        parsed = parse_json(text, "f.json")
    except InputError as error:
        assert str(error).startswith("f.json")
    else:
        with contextlib.suppress(json.JSONDecodeError):
            assert parsed == json.loads(text)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{\n/* a\nb */ "x": 1\n"y": 2}', "line 4"),
        ('{"Noise": 1, "noise": 2}', "appears twice"),
        ("[" * 33 + "]" * 33, "limit of 32"),
        ("[" * 100_000, "limit of 32"),
        ("9" * 10_000, "digits"),
        ("", "found the end"),
    ],
)
def test_bad_json_names_its_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        parse_json(text, "f")


def test_legacy_encodings_and_huge_files_are_refused(tmp_path):
    (path := tmp_path / "f").write_bytes("first\ncaf\u00e9 ok".encode("cp1252"))
    with pytest.raises(InputError, match="line 2: not UTF-8"):
        read_text(path)
    path.write_bytes(b" " * (2**20 + 1))
    with pytest.raises(InputError, match="limit of 1 MB"):
        parse_options(["--arg_file", str(path)])


@pytest.mark.parametrize("save", SAVED_AS.values(), ids=SAVED_AS)
def test_files_load_however_they_were_saved(save, tmp_path):
    (path := tmp_path / "args.txt").write_bytes(save(ARGS))
    options = parse_options(["--arg_file", str(path)])
    assert (options.scene.scene, options.scene.enable_rand_rot_reset) == ("imitate_amp", True)
    assert (options.scene.target_min, options.limits.max_samples) == ([-1, 2, 3], 3_000_000)

    clean = DATA_ROOT / "args/agents/amp.json"
    (path := tmp_path / "agent.json").write_bytes(save(clean.read_text()))
    assert load_agent(str(path), [], [tmp_path]) == load_agent(str(clean), [], [tmp_path])


@given(st.text("ab #'\\.-/", min_size=1).filter(lambda path: not path.startswith("--")))
def test_a_quoted_path_is_kept_whole(tmp_path_factory, path):
    file = tmp_path_factory.getbasetemp() / "quoted.txt"
    file.write_text(f'--motion_file "{path}" # note\n--seed=3')
    run = parse_options(["--arg_file", str(file)]).run
    assert (run.motion_file, run.seed) == (path, 3)


@given(st.lists(st.sampled_from(["--seed", "--resume", "--set", "-", "1", '"', "#", "\n", "x="])))
def test_any_arg_file_parses_or_names_itself(tmp_path_factory, words):
    file = tmp_path_factory.getbasetemp() / "fuzzed.txt"
    file.write_text(" ".join(words))
    try:
        assert parse_options(["--arg_file", str(file)]).run.seed in (0, 1)
    except InputError as error:
        assert str(error).startswith(str(file))


def test_the_command_line_wins_and_overrides_add_up(tmp_path):
    (path := tmp_path / "a.txt").write_text("--seed 1 --max_iters 5 --set Epochs=2 Discount=0.5")
    options = parse_options(["--arg_file", str(path), "--seed", "2", "--set", "epochs=7"])
    assert (options.run.seed, options.limits.max_iters) == (2, 5)
    overrides = [*options.run.set, "ExpParamsBeg.Noise=0.3", "ActorNet.Layers=[8]"]
    agent = load_agent("args/agents/ppo.json", overrides, options.folders)
    assert (agent.epochs, agent.discount, agent.exp_params_beg.noise) == (7, 0.5, 0.3)
    assert (agent.actor_net.layers, agent.critic_net.layers) == ([8], [256, 128])


def test_relative_paths_are_tried_beside_the_arg_file_and_above_it(tmp_path, monkeypatch):
    (tmp_path / "project/args").mkdir(parents=True)
    (tmp_path / "project/my agents").mkdir()
    (tmp_path / "project/my agents/a.json").write_text('{"AgentType": "PG", "ActorNet": "n.json"}')
    (tmp_path / "project/my agents/n.json").write_text('{"Layers": [3]}')
    (tmp_path / "project/args/a.txt").write_text('--agent_files "my agents\\a.json"')
    monkeypatch.chdir(tmp_path)
    options = parse_options(["--arg_file", "project/args/a.txt"])
    assert load_agent(options.run.agent_files[0], [], options.folders).actor_net.layers == [3]
    assert parse_options(["--arg_file", "args/amp.txt"]).scene.scene == "imitate_amp"
