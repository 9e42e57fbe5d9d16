"""Folders, globs and archives as datasets; the cache; and libraries that are memory-mapped."""

import io
import json
import os
import pickle
import re
import shutil
import tarfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import handspring
from handspring.base.errors import InputError
from handspring.motion.clips import editing
from handspring.motion.clips.cached import CachedClips
from handspring.motion.clips.library import MotionLibrary
from handspring.motion.formats.bvh import parse_bvh
from handspring.motion.formats.deepmimic import write_clip
from handspring.motion.loading import clip_warnings, load_clips
from handspring.motion.retarget import importer
from handspring.storage.folder import open_checkpoint
from handspring.storage.stored_clips import identify_clips, restore_clips, store_clips
from tests.bvh_rigs import Style, make_bvh, sample
from tests.motion.formats.test_amc_files import acclaim
from tests.support import refusal, train_tiny, weights

pytestmark = pytest.mark.filterwarnings("ignore:Gimbal lock")

GOOD = ["01/01_01.bvh", "01/01_02.BVH", "02/02_01.amc", "walk.txt"]


@pytest.fixture(scope="module")
def originals(walk, humanoid, tmp_path_factory):
    folder = tmp_path_factory.mktemp("capture")
    texts = [make_bvh(sample(walk, humanoid, s), humanoid, Style()) for s in (0.3, 0.4, 0.5)]
    asf, amc = acclaim(parse_bvh(texts[2], ""))
    files = dict(zip(GOOD, [*texts[:2], amc], strict=False)) | {"02/02.asf": asf}
    files |= {"01/cut.bvh": texts[0][:200], "01/._01_01.bvh": "\0", "index.csv": "a,b"}
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    write_clip(walk, humanoid, folder / "walk.txt")
    return folder


@pytest.fixture
def load(originals, humanoid, tmp_path, monkeypatch):
    """Loads a name, or a dataset document, beside a folder `capture` and with an empty cache."""
    shutil.copytree(originals, tmp_path / "capture")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HANDSPRING_CACHE", str(tmp_path / "cache"))

    def load(name, character=humanoid):
        if isinstance(name, dict):
            Path("set.json").write_text(json.dumps(name))
        return load_clips("set.json" if isinstance(name, dict) else name, character, [Path()])

    return load


@pytest.fixture
def imports(monkeypatch):
    """The names of the files that are retargeted."""
    names, real = [], importer.import_capture

    def counted(path, *arguments, **options):
        imported = real(path, *arguments, **options)
        names.append(path.name)
        return imported

    monkeypatch.setattr(importer, "import_capture", counted)
    return names


@pytest.fixture
def large(monkeypatch):
    monkeypatch.setattr("handspring.motion.datasets.dataset.LARGE_SECONDS", 0.5)


def names(clips):
    return [clip.name for clip in clips]


@pytest.mark.parametrize("kind", ["folder", "zip", "gztar", "xztar"])
def test_a_bad_file_is_named_and_skipped(kind, load, caplog):
    name = "capture" if kind == "folder" else shutil.make_archive("set", kind, "capture")
    clips = load(name)
    assert names(clips) == GOOD
    assert_allclose([clip.duration for clip in clips[:3]], [0.3, 0.4, 0.5], atol=1e-5)
    (message,) = caplog.messages
    assert message.startswith("Skipped ") and f"{Path(name).name}/01/cut.bvh, line " in message
    assert "handspring-" not in message


def test_globs(load):
    assert names(load("capture/**/*.amc")) == ["02/02_01.amc"]
    assert names(load("capture/0*")) == GOOD[:3]
    assert names(load("capture\\02\\*")) == ["02_01.amc"]
    with pytest.raises(InputError, match="no such file"):
        load("capture/*.npz")
    with pytest.raises(InputError, match=r"none of its clips could be used.*cut\.bvh"):
        load("capture/01/c*")
    Path("empty").mkdir()
    with pytest.raises(InputError, match="holds no motion files"):
        load("empty")


def test_a_dataset_selects_and_mirrors(load, humanoid, caplog):
    entry = {"File": "capture", "Exclude": ["02_*", "cut.*"], "Weight": 2}
    clips = load({"Mirror": True, "Motions": [entry, {"File": "builtin:run", "Mirror": False}]})
    kept = [*GOOD[:2], "walk.txt"]
    assert names(clips) == [*kept, "builtin:run", *(f"{name} (mirrored)" for name in kept)]
    assert [clip.weight for clip in clips] == [2, 2, 2, 1, 2, 2, 2]
    assert_array_equal(clips[4].qpos, editing.mirror(clips[0], humanoid).qpos)
    assert names(load({"Motions": [{"File": "capture"}], "Include": "02"})) == ["02/02_01.amc"]
    with pytest.raises(InputError, match=r"Motions\.0\.Exclude: no file matches '2_\*'"):
        load({"Motions": [{"File": "capture", "Exclude": "2_*"}]})
    with pytest.raises(InputError, match=r"cut\.bvh, line"):
        load({"Motions": [{"File": "capture/01/cut.bvh"}, {"File": "builtin:run"}]})
    assert not caplog.messages
    with pytest.raises(InputError, match="Did you mean Mirror"):
        load({"Motions": [{"File": "builtin:run"}], "Mirrored": True})


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.c3d", b"Kaydara FBX\0\xff"),
        ("a.blend", b"glTF\2\0\xe9"),
        ("a.tsv", b"1,2\n"),
        ("a", b""),
    ],
)
def test_another_format_gets_the_list_of_those_that_are_read(name, content, load, capsys):
    Path(name).write_bytes(content)
    for command in (["import", name, "-o", "out.txt"], ["check", name]):
        assert "BVH (.bvh), AMC (.amc" in refusal(capsys, "motion", *command)


def test_an_archive_writes_nothing_outside_and_follows_no_link(load, tmp_path, caplog):
    text = Path("capture/walk.txt").read_bytes()
    with tarfile.open("odd.tar", "w") as tar:
        for name in ("./good.txt", "../up.txt", str(tmp_path / "absolute.txt"), "link.txt"):
            info = tarfile.TarInfo(name)
            if name == "link.txt":
                info.type, info.linkname = tarfile.SYMTYPE, str(tmp_path / "capture/walk.txt")
            else:
                info.size = len(text)
            tar.addfile(info, io.BytesIO(text))
    assert names(load("odd.tar")) == ["good.txt"]
    assert caplog.text.count("leads out of the archive") == 2 and "is a link" in caplog.text
    assert not (tmp_path / "absolute.txt").exists()


def test_damaged_and_oversized_archives_are_refused(load, monkeypatch):
    for kind in ("zip", "xztar", "gztar"):
        archive = Path(shutil.make_archive("cut", kind, "capture"))
        archive.write_bytes(archive.read_bytes()[:-900])
        with pytest.raises(InputError, match="cannot be unpacked"):
            load(archive.name)
    with zipfile.ZipFile("zeros.zip", "w", zipfile.ZIP_DEFLATED) as zipped:
        zipped.writestr("zeros.bvh", bytes(2**22))
    monkeypatch.setattr("handspring.base.archives.MAX_DATA_BYTES", 2**20)
    with pytest.raises(InputError, match="MB when unpacked"):
        load("zeros.zip")


def test_a_file_is_imported_once_for_its_content_and_character(load, humanoid, imports):
    first = load("capture")
    assert len(imports) == 3
    again = load(shutil.make_archive("set", "zip", "capture"))
    load("capture/02/02_01.amc")
    assert len(imports) == 3 and identify_clips(first) == identify_clips(again)

    imports.clear()
    with Path("capture/02/02.asf").open("a") as skeleton:
        skeleton.write("\n# edited")
    load("capture")
    load("capture/01/01_01.bvh", replace(humanoid, mjcf=humanoid.mjcf + " "))
    assert imports == ["02_01.amc", "01_01.bvh"]


def test_an_edit_that_keeps_the_size_is_noticed(load, monkeypatch):
    monkeypatch.setattr("handspring.base.cache._SETTLED_SECONDS", -1)
    path = Path("capture/01/01_01.bvh")
    assert load(str(path))[0].duration == pytest.approx(0.3)
    path.write_text(path.read_text().replace("Time: 0.03333333", "Time: 0.06666666"))
    assert load(str(path))[0].duration == pytest.approx(0.6)


@pytest.mark.slow
def test_a_damaged_cache_is_made_again(load, humanoid, large):
    table = np.array(MotionLibrary(humanoid, load("capture")).table)
    for file in filter(Path.is_file, list(Path("cache").rglob("*"))):
        file.write_bytes(file.read_bytes()[:50])
    assert_array_equal(MotionLibrary(humanoid, load("capture")).table, table)


def test_only_a_large_library_needs_a_cache_that_can_be_written(load, request):
    Path("cache").write_text("a file is in the way")
    assert names(load("capture")) == GOOD
    request.getfixturevalue("large")
    with pytest.raises(InputError, match="HANDSPRING_CACHE"):
        load("capture")


@pytest.mark.slow
def test_jobs_may_fill_the_cache_at_once(load, humanoid, large):
    with ThreadPoolExecutor(3) as pool:
        libraries = list(pool.map(lambda _: MotionLibrary(humanoid, load("capture")), range(3)))
    for library in libraries:
        assert_array_equal(library.table, libraries[0].table)
    assert len(list(Path("cache/libraries").iterdir())) == 1
    assert not list(Path("cache").rglob("*.partial"))


@pytest.mark.slow
def test_a_mapped_library_equals_one_in_memory(load, humanoid, walk, request):
    write_clip(replace(walk, qpos=walk.qpos + 0.5 * np.eye(43)[2]), humanoid, Path("high.txt"))
    dataset = {"Mirror": True, "Motions": [{"File": "capture", "Weight": 3}, {"File": "high.txt"}]}
    small = MotionLibrary(humanoid, load(dataset))
    request.getfixturevalue("large")
    mapped = MotionLibrary(humanoid, load(dataset))
    assert isinstance(mapped.clips, CachedClips) and not mapped.table.flags.writeable
    assert names(mapped.clips) == names(small.clips)
    assert_array_equal(mapped.clips[-1].qpos, small.clips[-1].qpos)
    assert identify_clips(mapped.clips) == identify_clips(small.clips)
    assert clip_warnings(mapped.clips, humanoid) == clip_warnings(small.clips, humanoid) != []
    draws = [library.draw(np.random.default_rng(0), 50) for library in (small, mapped)]
    assert_array_equal(*draws)
    for exact, rounded in zip(small.states(*draws[0]), mapped.states(*draws[0]), strict=True):
        assert rounded.dtype == float
        assert_allclose(rounded, exact, atol=1e-5)
    assert_allclose(np.abs(mapped.mean_pose()), np.abs(small.mean_pose()), atol=1e-6)
    for name in ("durations", "loops", "first_rows", "clearance", "cycle_shifts", "cycle_turns"):
        assert_array_equal(getattr(mapped, name), getattr(small, name))


def test_a_second_launch_reads_no_clip(load, humanoid, large, monkeypatch):
    Path("capture/01/cut.bvh").unlink()
    archive = shutil.make_archive("set", "gztar", "capture")
    first = MotionLibrary(humanoid, load(archive))
    for name in (
        "base.archives.unpack",
        "motion.datasets.clip_file.ClipFile.read",
        "motion.clips.cached.CachedClips.__getitem__",
    ):
        monkeypatch.setattr(f"handspring.{name}", None)
    clips = load(archive)
    assert_array_equal(MotionLibrary(humanoid, clips).mean_pose(), first.mean_pose())
    assert clip_warnings(clips, humanoid) == [] and len(identify_clips(clips)) == len(GOOD)


def test_a_file_that_failed_is_tried_again(load, large, imports, monkeypatch, caplog):
    counted = importer.import_capture

    def killed(path, *arguments):
        if path.suffix == ".amc":
            raise InputError(f"{path}: the converter was killed.")
        return counted(path, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(importer, "import_capture", killed)
        assert len(load("capture")) == 3
    assert names(load("capture")) == GOOD
    caplog.clear()
    assert names(load("capture")) == GOOD and len(imports) == 3 and "cut.bvh" in caplog.text


def test_the_caller_is_told_of_damaged_clips_alone(load, humanoid):
    Path("capture/LICENSE.txt").write_text("Free to use.")
    Path("capture/junk.csv").write_text("junk")
    load_clips("capture", humanoid, [Path()], skipped=(skipped := []))
    assert [Path(re.split("[,:]", why)[0]).name for why in skipped] == ["cut.bvh", "junk.csv"]


def test_a_file_with_no_rate_takes_its_entrys_the_datasets_or_the_flags(load, humanoid):
    motion = Path("capture/02/02_01.amc")
    motion.write_text(re.sub(r"(?im)^:samples-per-second.*\n", "", motion.read_text()))
    own, shared = {"File": str(motion), "Fps": 15}, {"File": str(motion)}
    clips = [*load({"Motions": [own, shared], "Fps": 30}), *load({"Motions": [shared]})]
    clips += load_clips(str(motion), humanoid, [Path()], fps=60)
    assert_allclose([clip.duration for clip in clips], [1, 0.5, 0.125, 0.25], atol=1e-5)


def test_a_folder_is_listed_once_for_all_the_clips_that_a_dataset_names(load, walk, monkeypatch):
    for number in range(20):
        np.savez(f"capture/{number}.npz", qpos=walk.qpos[:2], fps=30)
    listed, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda folder: listed.append(folder) or scandir(folder))
    assert len(load({"Motions": [{"File": f"capture/{n}.npz"} for n in range(20)]})) == 20
    assert len(listed) <= 1


@pytest.mark.parametrize("name", ["capture", "capture/**/*.amc", "capture/*/*.amc"])
def test_every_file_that_a_search_meets_counts_towards_the_limit(name, load, monkeypatch):
    monkeypatch.setattr("handspring.base.archives.MAX_ENTRIES", 6)
    with pytest.raises(InputError, match="limit of 6 files"):
        load(name)


def test_links_to_folders_are_followed_but_not_in_circles(load):
    Path("capture/02").rename("elsewhere")
    for link, target in {"02": "../elsewhere", "up": "..", "01/again": "../01"}.items():
        Path("capture", link).symlink_to(target)
    assert names(load("capture")) == GOOD
    assert names(load("capture/**/*.amc")) == ["02/02_01.amc"]


@pytest.mark.slow
def test_ranks_and_checkpoints_get_a_hash_and_no_copy(load, humanoid, large):
    library = MotionLibrary(humanoid, load("capture"))
    sent = pickle.dumps(library)
    assert len(sent) - len(pickle.dumps(humanoid)) < 1000
    assert_array_equal(pickle.loads(sent).table, library.table)
    stored = json.loads(json.dumps(store_clips(library.clips)))
    assert names(restore_clips(stored, humanoid)) == GOOD

    shutil.rmtree("cache")
    with pytest.raises(InputError, match="HANDSPRING_CACHE to a folder that they share"):
        pickle.loads(sent)
    with pytest.raises(InputError, match="not the hash"):
        restore_clips(stored | {"library": "../elsewhere"}, humanoid)
    assert store_clips(load("capture")) == stored


@pytest.mark.slow
def test_a_run_on_a_large_library_resumes_exactly_and_works_without_it(load, large, capsys):
    whole = train_tiny("args/ppo.txt", "whole", motion_file="capture")
    train_tiny("args/ppo.txt", "run", motion_file="capture", max_iters=1)
    run = train_tiny("args/ppo.txt", "run", motion_file="capture", resume=True)
    assert weights(run) == weights(whole)
    assert set(open_checkpoint(str(run))["environment"]["characters"]["character"]["clips"]) == {
        "library",
        "source",
    }
    shutil.rmtree("cache")
    assert "--motion_file" in refusal(capsys, "eval", run)
    assert handspring.evaluate(run, episodes=1, motion_file="builtin:walk")["episodes"] == 1


def test_an_output_cannot_replace_a_member_that_came_from_the_cache(load, large, capsys):
    load("capture")
    words = "motion", "view", "capture", "--seconds", 0.1, "--export", "capture/01/01_01.bvh"
    assert "is an input" in refusal(capsys, *words)
