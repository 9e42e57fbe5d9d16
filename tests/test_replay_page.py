"""The web page, in a real browser."""

import base64
import io
import shutil
from dataclasses import replace

import mujoco
import numpy as np
import pytest
from PIL import Image

from handspring.cli import main
from handspring.config.options import parse_options
from handspring.envs.terms.term import Marker
from handspring.replay.drawing import extent
from handspring.replay.page import write_page
from handspring.replay.players import ClipPlayer, record
from handspring.run.env_factory import load_factory
from tests.test_replay import NO_FALLS, green, orange, player_of, replay

WIDTH, HEIGHT = 480, 360
# The test decides when frames are drawn, and how much time has passed, and reads them back.
CLOCK = """
let now = 0, pending;
window.requestAnimationFrame = (callback) => (pending = callback);
window.elapse = (seconds) => pending?.(now += 1000 * seconds);
const getContext = HTMLCanvasElement.prototype.getContext;
HTMLCanvasElement.prototype.getContext = function (kind, settings) {
  const readable = { ...settings, antialias: false, preserveDrawingBuffer: true };
  return getContext.call(this, kind, readable);
};
"""
SHAPES = """<mujoco>
  <default><geom rgba="1 .4 0 1"/></default>
  <asset><mesh name="wedge" vertex="0 0 0  .4 0 0  0 .3 0  0 0 .4  .4 .3 0"/></asset>
  <worldbody><body name="torso" pos="0 0 .9"><freejoint/>
    <geom size=".15"/>
    <geom type="box" size=".2 .1 .06" pos=".55 0 0" euler="20 30 10"/>
    <geom type="cylinder" size=".1 .2" pos="-.55 0 0" euler="30 40 0"/>
    <geom type="ellipsoid" size=".25 .1 .12" pos="0 0 .45" euler="0 25 0"/>
    <body name="limb" pos="0 0 -.45"><joint name="knee" axis="0 1 0"/>
      <geom type="capsule" size=".08" fromto="-.2 0 0 -.6 0 -.1"/>
      <geom type="mesh" mesh="wedge" pos=".15 0 -.2"/>
    </body>
  </body></worldbody>
  <actuator><motor joint="knee" gear="30" ctrlrange="-1 1"/></actuator>
</mujoco>"""


class Page:
    def __init__(self, tab):
        self.tab = tab

    def look(self, after_seconds=0):
        address = self.tab.evaluate(f"elapse({after_seconds}), view.toDataURL()")
        image = np.asarray(Image.open(io.BytesIO(base64.b64decode(address.partition(",")[2]))))
        assert image[..., 3].min() == 255, "the canvas is see-through"
        return image[..., :3].astype(int)

    def seconds(self, after_seconds=0):
        self.tab.evaluate(f"elapse({after_seconds})")
        return float(self.text("clock").split()[0])

    def text(self, name):
        return self.tab.text_content(f"#{name}")

    def scrub(self, frame):
        self.tab.fill("#scrub", str(frame))
        return self.look()


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    program = next(filter(None, map(shutil.which, ["chromium", "google-chrome"])), None)
    if not program:
        pytest.skip("no chromium on PATH")
    with api.sync_playwright() as playwright:
        flags = ["--enable-unsafe-swiftshader", "--disable-quic"]
        yield playwright.chromium.launch(executable_path=program, args=flags)


@pytest.fixture
def visit(browser):
    """Opens a file. Any script error, or request for another file, fails the test."""
    context = browser.new_context(viewport={"width": WIDTH, "height": HEIGHT}, offline=True)
    problems = []

    def open_page(path, script=""):
        tab = context.new_page()
        tab.on("pageerror", problems.append)
        tab.on("console", lambda message: message.type == "error" and problems.append(message))
        tab.on("request", lambda request: request.url == path.as_uri() or problems.append(request))
        tab.add_init_script(f"{{ {CLOCK} {script} }}")
        tab.goto(path.as_uri())
        tab.evaluate("elapse(0)")
        return Page(tab)

    yield open_page
    context.close()
    assert not problems


@pytest.fixture(scope="module")
def walking(tmp_path_factory):
    path = tmp_path_factory.mktemp("page") / "walk.html"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MUJOCO_GL", "disable")  # writing needs no OpenGL
        main(["train", "--scene", "kin_char", "--seconds", "4", "--html", str(path)])
    return path


def test_pause_speed_and_scrub(visit, walking):
    page = visit(walking)
    start, later = page.look(), page.look(after_seconds=0.5)
    assert (orange(start) != orange(later)).sum() > 100
    page.tab.click("#play")
    assert page.seconds(after_seconds=1) == 0.5 and page.text("play") == "Play"
    page.tab.select_option("#speed", "0.25")
    page.tab.click("#play")
    assert page.seconds(after_seconds=1) == 0.75
    assert np.abs(page.scrub(15) - later).mean() < 0.01
    page.tab.keyboard.press("ArrowRight")
    assert page.seconds(after_seconds=1) == 0.53
    page.tab.keyboard.press("Space")
    assert page.seconds(after_seconds=20) == 1.53, "it loops"
    assert page.tab.is_hidden("#critic") and page.tab.is_hidden("#ghost")


def test_the_camera_follows_orbits_and_zooms(visit, walking):
    page = visit(walking)
    side = orange(page.scrub(120))
    assert np.nonzero(side)[1].mean() == pytest.approx(WIDTH / 2, abs=15)
    mouse = page.tab.mouse
    mouse.move(100, 100)
    mouse.down()
    mouse.move(330, 100)
    mouse.up()
    behind = orange(page.look())
    assert (behind != side).sum() > 0.3 * side.sum()
    page.tab.dispatch_event("#view", "wheel", {"deltaY": 693})
    assert orange(page.look()).sum() == pytest.approx(behind.sum() / 4, rel=0.25)


def test_every_shape_and_its_shadow_are_where_mujocos_rays_find_them(visit, tmp_path):
    (tmp_path / "shapes.xml").write_text(SHAPES)
    qpos = np.array([0, 0, 0.9, 0.98, 0, 0.1, 0.17, 0.3])
    np.savez(tmp_path / "still.npz", qpos=qpos, fps=30)
    files = [
        "--character_files",
        f"{tmp_path}/shapes.xml",
        "--motion_file",
        f"{tmp_path}/still.npz",
    ]
    player = ClipPlayer(load_factory(parse_options(["--scene", "kin_char", *files])))
    write_page(player, record(player, 0.1), tmp_path / "page.html")
    image = visit(tmp_path / "page.html").look()[::3, ::3]

    model, data = player.model, mujoco.MjData(player.model)
    data.qpos[:] = qpos
    mujoco.mj_forward(model, data)
    (height, size), floor = extent(player.character), model.geom("floor").id
    ahead = np.array([np.cos(1.92) * np.cos(0.22), np.sin(1.92) * np.cos(0.22), -np.sin(0.22)])
    right = np.array([np.sin(1.92), -np.cos(1.92), 0])
    eye, up = [0, 0, 0.45 * height] - 2.6 * size * ahead, np.cross(right, ahead)
    seen, shaded = np.full(image.shape[:2], -1), np.zeros(image.shape[:2], dtype=bool)
    hit, sun = np.zeros(1, np.int32), np.array([-0.45, -0.4, 1])
    for row, column in np.ndindex(seen.shape):
        across, down = np.array([6 * column + 1 - WIDTH, 6 * row + 1 - HEIGHT]) / (2.6 * HEIGHT)
        ray = ahead + across * right - down * up
        reach = mujoco.mj_ray(model, data, eye, ray, None, True, -1, hit)
        seen[row, column] = hit[0]
        if hit[0] == floor:
            spot = eye + reach * ray
            shaded[row, column] = mujoco.mj_ray(model, data, spot, sun, None, False, -1, hit) > 0

    drawn, solid = image[..., 0] > image[..., 2] + 20, (seen >= 0) & (seen != floor)
    assert model.ngeom == 7
    for geom in set(range(model.ngeom)) - {floor}:
        assert drawn[seen == geom].mean() > 0.97, mujoco.mjtGeom(model.geom_type[geom])
    assert solid[drawn].mean() > 0.99
    dark = (image[..., 0] < 165) & (seen == floor) & ~drawn
    assert (dark & shaded).sum() > 0.8 * (dark | shaded).sum()


def test_the_ghost_and_the_critics_value(visit, tiny_run, tmp_path):
    run = tiny_run("args/amp.txt")
    replay(run, "--html", tmp_path / "page.html", "--seconds", 1, *NO_FALLS)
    page = visit(tmp_path / "page.html")
    assert green(page.scrub(25)).sum() > 500
    assert page.text("value") == f"{record(player_of(run, *NO_FALLS), 1)[25].value:.1f}"
    page.tab.uncheck("#ghost")
    assert not green(page.look()).any()


def test_markers_and_the_ball(visit, tiny_run, tmp_path):
    player = player_of(tiny_run("args/dribble.txt"))
    frame, spot = player.restart(), np.array([-1, 0, 0.2])
    frame.qpos[-7:-4] = 0, 50, -50
    near = np.r_[frame.qpos[:-7], 1, 0, 0.2, frame.qpos[-4:]]
    tip = np.array([-1, 0, 1.2])
    markers = [Marker(spot, 0.15, (0, 1, 0)), Marker(spot, 0.03, (0, 1, 0), tip)]
    frames = [replace(frame, qpos=near, markers=[marker]) for marker in markers]
    write_page(player, [replace(frame, markers=[]), *frames], tmp_path / "page.html")
    page = visit(tmp_path / "page.html")
    empty, sphere, arrow = (page.scrub(index) for index in range(3))
    assert not green(empty).any()
    spans = [np.ptp(np.nonzero(green(image)), axis=1) for image in (sphere, arrow)]
    assert spans[0][0] == pytest.approx(spans[0][1], rel=0.15) and spans[1][0] > 4 * spans[1][1]
    assert (np.abs(sphere - empty).max(axis=-1) > 10)[:, 300:].sum() > 1000, "no ball"


def test_names_stay_text(visit, tmp_path):
    player = ClipPlayer(load_factory(parse_options(["--scene", "kin_char"])))
    player.title = player.subtitle = '</script><!--<script><b id="x">$scripts & "走"\u2028\\'
    write_page(player, record(player, 0.1), tmp_path / "page.html")
    page = visit(tmp_path / "page.html")
    assert page.text("title") == page.text("subtitle") == player.title
    assert not page.tab.locator("#x").count() and orange(page.look()).any()


def test_a_browser_without_webgl_is_told_so(visit, walking):
    page = visit(walking, "HTMLCanvasElement.prototype.getContext = () => null;")
    assert page.tab.is_visible("#problem")
