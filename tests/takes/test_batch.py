"""Many clips in one command."""

import json
import os
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import handspring
from handspring.cli import main
from handspring.config.options import options_from
from handspring.motion.datasets.search import Search
from handspring.motion.formats import read_motion
from handspring.motion.formats.bvh import parse_bvh
from handspring.takes import batch
from handspring.takes.listing import list_entries, list_items
from tests.bvh_rigs import Style, make_bvh, sample
from tests.fbx_rigs import make_fbx
from tests.gltf_rigs import gltf_of, rig_motion, save_gltf
from tests.support import refusal
from tests.takes.clips import rising, saved, standing


@pytest.fixture(autouse=True)
def one_core(monkeypatch):
    monkeypatch.setattr("handspring.commands.simulate.usable_cores", lambda: [0])


@pytest.fixture
def clips(humanoid, walk):
    saved(standing(humanoid)[:5], humanoid, "clips/a.txt")
    saved(standing(humanoid)[:6], humanoid, "clips/more/a.txt")
    Path("clips/A.bvh").write_text(make_bvh(sample(walk, humanoid, 0.2), humanoid, Style()))
    return Path("clips")


def written(folder="out"):
    return sorted(p.relative_to(folder).as_posix() for p in Path(folder).rglob("*") if p.is_file())


def with_takes(humanoid, walk, names, path):
    document = gltf_of(rig_motion(sample(walk, humanoid, 0.2), humanoid))
    document.tree["animations"] = [document.tree["animations"][0] | {"name": n} for n in names]
    return save_gltf(document, Path(path))


def listed(**options):
    shared = options_from(**options)
    with Search() as search:
        entries = list_entries(shared, list_items(shared, search), search)
    return [(str(entry.stem), entry.shared.run.take) for entry in entries]


@pytest.mark.slow
def test_one_bad_clip_does_not_stop_the_rest(clips, humanoid, capsys):
    (clips / "broken.bvh").write_text("HIERARCHY\nROOT")
    saved(rising(humanoid)[14:36], humanoid, clips / "up.txt")
    with pytest.raises(SystemExit, match="3"):
        words = "simulate clips -o out --format npz --format bvh --assist none --up_axis y --json"
        main(words.split())
    printed = capsys.readouterr()
    report = json.loads(printed.out)
    rows = {row["name"]: row for row in report["clips"]}
    assert [report[key] for key in ("total", "followed", "close", "unaided")] == [5, 3, 3, 3]
    assert [name for name, row in rows.items() if "failure" in row] == ["broken.bvh", "up.txt"]
    assert all(rows[name]["failure"] in printed.err for name in ("broken.bvh", "up.txt"))
    assert rows["a.txt"]["outputs"] == ["out/a_2.npz", "out/a_2.bvh"]
    stems = "A", "a_2", "more/a", "up"
    assert written() == [f"{stem}.{end}" for stem in stems for end in ("bvh", "npz")]
    assert np.load("out/up.npz")["failed"] and len(np.load("out/more/a.npz")["qpos"]) == 6
    assert read_motion(Path("out/A.bvh")).names == read_motion(clips / "A.bvh").names


def test_the_table_has_a_row_for_each_clip(clips, capsys):
    main(["simulate", "clips/**/*.txt"])
    head, *rows, _, total = capsys.readouterr().out.splitlines()
    assert head.split()[:3] == ["name", "result", "seconds"]
    assert [row.split()[:2] for row in rows] == [["a.txt", "unaided"], ["more/a.txt", "unaided"]]
    assert total == "Of 2 clips, 2 were followed, 2 closely and 2 unaided."


@pytest.mark.slow
def test_python_gets_the_takes_of_an_archive_on_their_own_rigs(clips):
    result = handspring.simulate(shutil.make_archive("all", "zip", clips))
    assert list(result.takes) == ["A.bvh", "a.txt", "more/a.txt"] and "unaided" in str(result)
    take = result.takes["A.bvh"]
    assert result.report()["clips"][0] == {"name": "A.bvh", "outputs": []} | take.report()
    del result
    take.write("a.bvh")
    assert read_motion(Path("a.bvh")).names == read_motion(clips / "A.bvh").names


def test_a_dataset_gives_each_clip_once_for_each_time_that_it_is_listed(clips):
    motions = [{"File": name} for name in ("clips/a.txt", "clips/more/a.txt", "builtin:walk")]
    Path("set.json").write_text(json.dumps({"Motions": motions, "Mirror": True}))
    assert listed(motion_file="set.json") == [("a", None), ("a_2", None), ("walk", None)]


def test_takes_get_names_that_are_safe_and_distinct(clips, humanoid, walk):
    names = ["Run", "run", "../up", "Rig|Walk", "twin", "twin", "NUL", "all", "x" * 300]
    stems = ["Run", "run_2", "_._up", "Rig_Walk", "twin", "twin_2", "NUL_", "all", "x" * 150]
    chosen = [*names[:4], "5", "6", "NUL", "8", names[-1]]
    path = with_takes(humanoid, walk, names, clips / "game.gltf")
    assert listed(motion_file=path, take="all") == list(zip(stems, chosen, strict=True))
    in_folder = listed(motion_file=clips, take="all")
    assert in_folder[:3] == [("A", None), ("a_2", None), ("game/Run", "Run")]


@pytest.mark.slow
def test_an_fbx_files_takes_are_listed(humanoid, walk):
    rig = parse_bvh(make_bvh(sample(walk, humanoid, 0.3), humanoid, Style()), "rig")
    Path("two.fbx").write_text(make_fbx(rig, {"Short": slice(5), "Long": slice(None)}))
    assert listed(motion_file="two.fbx", take="all") == [("Short", "Short"), ("Long", "Long")]


@pytest.mark.slow
def test_takes_are_the_same_side_by_side(humanoid, walk, monkeypatch):
    path = with_takes(humanoid, walk, ["One", "Two", "Three"], "game.gltf")
    alone = handspring.simulate(path, take="all", output="alone")
    monkeypatch.setattr("handspring.commands.simulate.usable_cores", lambda: [0, 1])
    kept = handspring.simulate(path, take="all")
    assert written("alone") == ["One.glb", "Three.glb", "Two.glb"] and not alone.takes
    kept.takes["Two"].write("Two.glb")
    assert Path("Two.glb").read_bytes() == Path("alone/Two.glb").read_bytes()
    assert read_motion(Path("Two.glb")).takes == {1: "Two"}


@pytest.mark.slow
def test_a_worker_that_dies_takes_only_its_own_clip_with_it():
    jobs = {0: os._exit, 1: partial(max, 5), 2: partial(max, 6), 3: partial(max, 7)}
    results = dict(batch._side_by_side(jobs, 2, lambda: None))
    assert "killed" in results.pop(0).report["failure"] and results == {1: 5, 2: 6, 3: 7}


def test_a_batch_can_be_cancelled(clips):
    with pytest.raises(handspring.Cancelled):
        handspring.simulate(clips, output="out", progress=lambda _: True)
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("clips -o clips --format txt", "is an input"),
        ("clips -o link --format bvh", "is an input"),
        ("clips/more -o out --format bvh --rig out/a.bvh", "is an input"),
        ("clips -o all.glb", "is written to one folder"),
        ("clips -o one -o two", "is written to one folder"),
        ("clips -o out/a.bvh/x", "is not a folder"),
        ("clips/a.txt -o out", "must end in"),
        ("clips --format glb", "--format has no effect"),
        ("clips -o out --format abc", "--format"),
        ("clips --states s.npz", "--states has no effect"),
        ("clips --character_files absent.xml", "absent.xml"),
        ("clips -o out --rig absent.glb", "absent.glb"),
        ("clips --policy absent", "absent"),
    ],
)
def test_a_refusal_comes_before_any_file_is_written(words, message, clips, capsys):
    Path("link").symlink_to("clips")
    Path("out").mkdir()
    shutil.copy("clips/A.bvh", "out/a.bvh")
    before = {name: Path(name).read_bytes() for name in written(".")}
    assert message in refusal(capsys, "simulate", *words.split())
    assert before == {name: Path(name).read_bytes() for name in written(".")}
