"""The web page, in Chromium and Firefox."""

import base64
import copy
import io
import re
from dataclasses import replace

import mujoco
import numpy as np
import pytest
from PIL import Image

from handspring.cli import main
from handspring.config.options import parse_options
from handspring.envs.terms.term import Marker
from handspring.factories.choosing import load_factory
from handspring.replay.display.figure import extent, links, visible_geoms
from handspring.replay.display.page import write_page
from handspring.replay.frames import Ending, Frame
from handspring.replay.players import ClipPlayer, record
from tests.browsers import PROGRAMS, launched
from tests.replay.test_replay import NO_FALLS, green, orange, pieces, player_of, replay, standing

WIDTH, HEIGHT = 480, 360
SCREENS = {"desktop": (1024, 640), "phone": (375, 667), "small": (320, 568), "sideways": (667, 375)}
# The test decides when frames are drawn, and how much time has passed, and reads them back.
CLOCK = """
let now = 0, pending;
const request = window.requestAnimationFrame.bind(window);
window.requestAnimationFrame = (callback) =>
  callback.name === "tick" ? (pending = callback) : request(callback);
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


@pytest.fixture(scope="module", params=PROGRAMS)
def browser(request):
    with launched(request.param) as browser:
        yield browser.new_context(offline=True, has_touch=True)


@pytest.fixture
def visit(browser):
    """Opens a file. Any script error, or request for another file, fails the test."""
    problems = []

    def open_page(path, script="", screen=None):
        tab = browser.new_page()
        width, height = screen or (WIDTH, 700)
        tab.set_viewport_size({"width": width, "height": height})
        tab.on("pageerror", lambda error: problems.append(error))
        tab.on("console", lambda message: message.type == "error" and problems.append(message))
        tab.on("request", lambda request: request.url == path.as_uri() or problems.append(request))
        tab.add_init_script(f"{{ {CLOCK} {script} }}")
        tab.goto(path.as_uri())
        if not screen:  # the picture has one size, however tall the controls under it are
            tab.evaluate(f"view.parentNode.style.flex = '0 0 {HEIGHT}px'")
        tab.evaluate("elapse(0)")
        return Page(tab)

    yield open_page
    for tab in browser.pages:
        tab.close()
    assert not problems


@pytest.fixture(scope="module")
def clip_player():
    return ClipPlayer(load_factory(parse_options(["--scene", "kin_char"])))


@pytest.fixture(scope="module")
def stumbling(clip_player, tmp_path_factory):
    """Frames that no player made: three episodes, which end at frames 14, 29 and 44."""
    endings = {14: Ending("fall", True), 29: Ending("<i>mine", True), 44: Ending("clip_end", False)}
    frames = []
    for index, frame in enumerate(record(clip_player, 3)):
        qpos = frame.qpos.copy()
        if index == 14:
            qpos[2:7] = 0.1, 0.5**0.5, 0, 0.5**0.5, 0  # on its face
        if index == 20:
            qpos[2] += 1.5
        begins, ending = index - 1 in endings, endings.get(index)
        frames.append(Frame(qpos, frame.qpos, value=index, begins_episode=begins, ending=ending))
    path = tmp_path_factory.mktemp("page") / "stumbling.html"
    write_page(clip_player, frames, path)
    return path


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
    assert all(map(page.tab.is_hidden, ["#critic", "#ghost", "#tracking", "#episodes"]))


def test_falls_are_marked_counted_explained_and_rested_on(visit, stumbling):
    page = visit(stumbling)
    assert page.text("outcome") == "1 fall, 1 other failure, 1 finished" and not page.text("ending")
    bar, marks = page.tab.locator("#marks").bounding_box(), page.tab.locator("#marks i").all()
    places = [(mark.bounding_box()["x"] + 1 - bar["x"]) / bar["width"] for mark in marks]
    assert places == pytest.approx([14 / 90, 29 / 90, 44 / 90], abs=0.005)
    assert [mark.get_attribute("class") for mark in marks] == ["failed", "failed", ""]

    assert page.seconds(after_seconds=0.6) == page.seconds(after_seconds=0.4) == 0.47
    assert page.text("ending") == "Episode 1 fell after 0.5 s"
    assert page.seconds(after_seconds=0.3) > 0.5
    page.tab.click("#outcome")
    page.tab.click("#episode-list li:nth-child(2) button")
    assert page.seconds(after_seconds=1) == 0.97
    assert page.text("ending") == "Episode 2 failed (<i>mine) after 0.5 s"
    page.scrub(80)
    assert not page.text("ending")


def test_the_pose_error_is_a_figure_and_a_curve(visit, stumbling, clip_player, humanoid):
    page, model = visit(stumbling), humanoid.model
    upright, data, joints = record(clip_player, 0.5)[14].qpos, mujoco.MjData(model), []
    for qpos in (upright, np.r_[0, 0, 0, 0.5**0.5, 0, 0.5**0.5, 0, upright[7:]]):
        data.qpos[:] = qpos
        mujoco.mj_kinematics(model, data)
        joints.append(data.xpos[1:] - data.xpos[1])
    error = np.linalg.norm(joints[0] - joints[1], axis=1).mean()
    page.scrub(14)
    assert float(page.text("error").removesuffix(" m")) == pytest.approx(error, abs=1e-3)
    assert page.text("error-range") == f"mean {error / 91:.3f}, worst {error:.3f}"
    curve = page.tab.get_attribute("#tracking path", "d")
    depths = [float(depth) for depth in re.findall(r",([\d.]+)", curve)]
    assert (len(depths), np.argmin(depths), curve.count("M")) == (91, 14, 4)
    page.scrub(20)
    assert page.text("error") == "0.000 m"


def test_keys_work_whichever_control_was_used_last(visit, stumbling):
    page = visit(stumbling)
    tab, press = page.tab, page.tab.keyboard.press
    tab.focus("#speed")
    tab.select_option("#speed", "0.5")
    press("ArrowRight")
    assert (page.seconds(after_seconds=1), tab.input_value("#speed")) == (0.03, "0.5")
    for control in ("#ghost", "#forward", "#play", "#reset", "#scrub", "#outcome"):
        tab.click(control)
        before = page.text("play"), tab.is_checked("#ghost"), page.seconds()
        press("Space")
        assert page.text("play") != before[0], control
        assert (tab.is_checked("#ghost"), page.seconds()) == before[1:], control

    tab.focus("#speed")
    press("Tab")
    before = page.text("play"), tab.is_checked("#ghost")
    press("Space")
    assert (page.text("play"), not tab.is_checked("#ghost")) == before, "Tab, then Space, ticks it"


@pytest.mark.parametrize("screen", SCREENS)
def test_every_control_fits_the_screen_and_a_finger(visit, stumbling, screen):
    page, (width, height) = visit(stumbling, screen=SCREENS[screen]), SCREENS[screen]
    controls = page.tab.locator("footer :is(button, select, label, #scrub), summary")
    boxes = controls.evaluate_all("all => all.map((one) => one.getBoundingClientRect().toJSON())")
    boxes = np.array([[box[key] for key in ("x", "y", "width", "height")] for box in boxes])
    low, high = boxes[:, :2], boxes[:, :2] + boxes[:, 2:]
    assert len(boxes) == 9 and boxes[:, 2:].min() >= 44
    assert (low >= 0).all() and (high <= [width, height]).all()
    overlaps = ((low[:, None] < high - 0.5) & (low < high[:, None] - 0.5)).all(axis=-1)
    assert overlaps.sum() == len(boxes), "a control covers another"
    assert page.tab.locator("#scrub").bounding_box()["width"] > 0.7 * width
    assert page.tab.locator("#view").bounding_box()["height"] > 0.55 * height
    # Firefox makes no click of a driver's tap, on any page.
    press = (
        page.tab.tap if page.tab.context.browser.browser_type.name == "chromium" else page.tab.click
    )
    for button in ("#forward", "#forward", "#back"):
        press(button)
    assert page.seconds(after_seconds=1) == 0.03


def test_a_close_camera_keeps_a_leap_and_a_fall_in_the_picture(visit, stumbling):
    page = visit(stumbling)
    page.tab.dispatch_event("#view", "wheel", {"deltaY": -5000})
    for frame in (10, 14, 20):
        assert orange(page.scrub(frame)).sum() > 3000, frame


def test_the_view_pans_and_resets(visit, walking):
    page = visit(walking)
    start, mouse = page.scrub(0), page.tab.mouse
    mouse.move(100, 200)
    mouse.down(button="right")
    mouse.move(200, 170)
    mouse.up(button="right")
    moved = np.argwhere(orange(page.look())).mean(axis=0) - np.argwhere(orange(start)).mean(axis=0)
    assert moved == pytest.approx([-30, 100], abs=10)
    for key in ("+", "Shift+ArrowLeft"):
        before = page.look()
        page.tab.keyboard.press(key)
        assert (page.look() != before).any() and page.seconds() == 0
    page.tab.click("#reset")
    assert (page.look() == start).all()


def test_a_lost_graphics_context_is_redrawn(visit, walking):
    page = visit(walking)
    before = page.scrub(10)
    cause = """([event, method]) => new Promise((done) => {
      window.loser ??= view.getContext("webgl2").getExtension("WEBGL_lose_context");
      view.addEventListener(event, () => setTimeout(done));
      loser[method]();
    })"""
    page.tab.evaluate(cause, ["webglcontextlost", "loseContext"])
    assert page.seconds() == 0.33 and page.tab.is_visible("#problem")
    page.tab.evaluate(cause, ["webglcontextrestored", "restoreContext"])
    assert (page.look() == before).all() and page.tab.is_hidden("#problem")


def test_the_humanoid_is_one_figure(visit, clip_player, tmp_path):
    write_page(clip_player, standing(clip_player), tmp_path / "page.html")
    page = visit(tmp_path / "page.html")
    for _ in range(8):  # to the front
        page.tab.keyboard.press("Shift+ArrowLeft")
    assert pieces(page.look()) == 1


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

    spec = mujoco.MjSpec.from_string(player.character.mjcf)
    spec.worldbody.add_geom(name="floor", type=mujoco.mjtGeom.mjGEOM_PLANE, size=[0, 0, 1])
    for body, start, end, radius, _ in links(player.model):
        spec.bodies[body].add_geom(
            type=mujoco.mjtGeom.mjGEOM_CAPSULE,
            fromto=[*start, *end],
            size=[radius, 0, 0],
            density=0,
        )
    model = spec.compile()
    data = mujoco.MjData(model)
    data.qpos[:] = qpos
    mujoco.mj_forward(model, data)
    size, floor = extent(player.character), model.geom("floor").id
    ahead = np.array([np.cos(1.92) * np.cos(0.22), np.sin(1.92) * np.cos(0.22), -np.sin(0.22)])
    right = np.array([np.sin(1.92), -np.cos(1.92), 0])
    eye, up = data.subtree_com[1] - 2.3 * size * ahead, np.cross(right, ahead)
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
    assert (len(visible_geoms(player.model)), model.ngeom) == (6, 9)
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


def test_names_stay_text(visit, clip_player, tmp_path):
    player = copy.copy(clip_player)
    player.title = player.subtitle = '</script><!--<script><b id="x">$scripts & "走"\u2028\\'
    write_page(player, record(player, 0.1), tmp_path / "page.html")
    page = visit(tmp_path / "page.html")
    assert page.text("title") == page.text("subtitle") == player.title
    assert not page.tab.locator("#x").count() and orange(page.look()).any()


def test_a_browser_without_webgl_is_told_so(visit, walking):
    page = visit(walking, "HTMLCanvasElement.prototype.getContext = () => null;")
    assert page.tab.is_visible("#problem")
