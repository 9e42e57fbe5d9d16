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
from handspring.replay.story import (
    ASSIST,
    ASSIST_SHARE,
    FAILURE,
    NOTE,
    WORLD_ERROR,
    Event,
    Reading,
    Verdict,
    arrow_to,
)
from tests.browsers import launched
from tests.replay.test_replay import NO_FALLS, green, orange, pieces, player_of, replay, standing

WIDTH, HEIGHT = 480, 360
SCREENS = {"desktop": (1024, 640), "phone": (375, 667), "small": (320, 568)}
SCREENS |= {"sideways": (667, 375), "small and sideways": (568, 280)}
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
BROKEN_WORDS = """[...document.getElementById("title").childNodes].flatMap((node) =>
  [...node.textContent.matchAll(/[a-z]+/gi)].filter(({ 0: word, index }) => {
    const range = new Range();
    range.setStart(node, index);
    range.setEnd(node, index + word.length);
    return range.getClientRects().length > 1;
  }).map(String))"""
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
# Level ground 2 m up, and a hill between the character and the camera.
HILLS = """<mujoco>
  <asset><hfield name="hill" nrow="3" ncol="2" size="9 3 1.5 1" elevation="0 0 1 1 0 0"/></asset>
  <worldbody>
    <geom type="box" size="9 9 1" pos="0 0 1" rgba=".2 .7 .2 1"/>
    <geom type="hfield" hfield="hill" pos="0 -4 2" rgba=".2 .7 .2 1"/>
  </worldbody>
</mujoco>"""
COMPANY = """<mujoco>
  <asset><mesh name="wedge" vertex="0 0 0  .6 0 0  0 .6 0  0 0 .6"/></asset>
  <worldbody>
    <geom name="ramp" type="mesh" mesh="wedge" pos="1 1 0" rgba="1 0 0 1"/>
    <body name="crate" pos="2 0 .2"><freejoint/>
      <geom type="box" size=".2 .2 .2" rgba="1 1 0 1"/>
    </body>
    <body pos="4 0 1"><freejoint/><geom size=".2" rgba=".7 .2 1 1"/>
      <body pos="0 0 -.3"><joint/><geom size=".2" rgba=".7 .2 1 1"/></body>
    </body>
  </worldbody>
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

    def chart(self, index, part):
        return self.tab.locator(".chart").nth(index).locator(part)

    def drag(self, across, down, button="left"):
        mouse = self.tab.mouse
        mouse.move(200, 200)
        mouse.down(button=button)
        mouse.move(200 + across, 200 + down)
        mouse.up(button=button)
        return self.look()

    def scrub(self, frame):
        self.tab.fill("#scrub", str(frame))
        return self.look()


@pytest.fixture(
    scope="module", params=["chromium", pytest.param("firefox", marks=pytest.mark.slow)]
)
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
            tab.evaluate(f"stage.style.cssText = 'height: auto; grid-template-rows: {HEIGHT}px'")
            tab.evaluate("document.querySelector('header').style.position = 'static'")
            tab.evaluate("document.documentElement.style.scrollbarWidth = 'none'")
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
        frames.append(Frame(qpos, frame.qpos, begins_episode=begins, ending=ending))
    path = tmp_path_factory.mktemp("page") / "stumbling.html"
    write_page(clip_player, frames, path)
    return path


@pytest.fixture(scope="module")
def helped(clip_player, tmp_path_factory):
    """A take of 2 s that is helped from frame 15 to 30, and left behind by its clip from 40."""
    source, frames = copy.copy(clip_player), []
    source.title = "Running_Jump_Over_Obstacle_Take001_retargeted.glb"
    source.verdict = lambda _: Verdict("Lost at 1.4 s", True, ["It needs a box.", "Add one."])
    for index, frame in enumerate(record(clip_player, 2)):
        lag, share = 0.2 * max(index - 40, 0), 0.25 * (15 <= index <= 30)
        events = [Event(ASSIST, "Helped", "The jump is too high.")] * bool(share)
        events += [Event(NOTE, "No box")] * (20 <= index <= 45)
        events += [Event(FAILURE, "Lost the clip", "It needs a box.")] * (index == 43)
        arrows = [arrow_to(frame.qpos[:3], np.array([0.8, 0, 0]), ASSIST)] * bool(share)
        qpos = np.r_[frame.qpos[0] - lag, frame.qpos[1:]]
        readings = [Reading(WORLD_ERROR, lag), Reading(ASSIST_SHARE, share)]
        frames.append(Frame(qpos, frame.qpos, arrows, readings, events))
    path = tmp_path_factory.mktemp("page") / "helped.html"
    write_page(source, frames, path)
    return path


@pytest.fixture(scope="module")
def walking(tmp_path_factory):
    path = tmp_path_factory.mktemp("page") / "walk.html"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MUJOCO_GL", "disable")  # writing needs no OpenGL
        main(["train", "--scene", "kin_char", "--seconds", "4", "--html", str(path)])
    return path


@pytest.mark.slow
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
    assert all(map(page.tab.is_hidden, [".chart", "#ghost", "#verdict", "#events"]))


@pytest.mark.slow
def test_falls_are_marked_counted_explained_and_rested_on(visit, stumbling):
    page = visit(stumbling)
    assert page.text("outcome") == "1 fall, 1 other failure, 1 finished" and not page.text("news")
    bar, marks = page.tab.locator("#marks").bounding_box(), page.tab.locator("#marks i").all()
    places = [(mark.bounding_box()["x"] + 1 - bar["x"]) / bar["width"] for mark in marks]
    assert places == pytest.approx([14 / 90, 29 / 90, 44 / 90], abs=0.005)
    assert [mark.get_attribute("class") for mark in marks] == ["failed", "failed", ""]

    assert page.seconds(after_seconds=0.6) == page.seconds(after_seconds=0.4) == 0.47
    assert page.text("news") == "Episode 1 fell after 0.5 s"
    assert page.seconds(after_seconds=0.3) > 0.5
    assert page.tab.locator("#events time").all_text_contents() == ["0.47 s", "0.97 s", "1.47 s"]
    page.tab.click("#events li:nth-child(2) button")
    assert page.seconds(after_seconds=1) == 0.97
    assert page.text("news p:last-child") == "Episode 2 failed (<i>mine) after 0.5 s"
    page.scrub(80)
    assert not page.text("news")


@pytest.mark.slow
def test_the_pose_error_is_a_figure_and_a_curve(visit, stumbling, clip_player, humanoid):
    page, model = visit(stumbling), humanoid.model
    upright, data, joints = record(clip_player, 0.5)[14].qpos, mujoco.MjData(model), []
    for qpos in (upright, np.r_[0, 0, 0, 0.5**0.5, 0, 0.5**0.5, 0, upright[7:]]):
        data.qpos[:] = qpos
        mujoco.mj_kinematics(model, data)
        joints.append(data.xpos[1:] - data.xpos[1])
    error = np.linalg.norm(joints[0] - joints[1], axis=1).mean()
    page.scrub(14)
    assert float(page.chart(0, "b").text_content().removesuffix(" m")) == pytest.approx(
        error, abs=1e-3
    )
    assert page.chart(0, ".range").text_content() == f"mean {error / 91:.3f} m, peak {error:.3f} m"
    curve = page.tab.get_attribute("path.values", "d")
    depths = [float(depth) for depth in re.findall(r",([\d.]+)", curve)]
    assert (len(depths), np.argmin(depths), curve.count("M")) == (91, 14, 4)
    page.scrub(20)
    assert page.chart(0, "b").text_content() == "0.000 m"


@pytest.mark.slow
def test_keys_work_whichever_control_was_used_last(visit, stumbling):
    page = visit(stumbling)
    tab, press = page.tab, page.tab.keyboard.press
    tab.focus("#speed")
    tab.select_option("#speed", "0.5")
    press("ArrowRight")
    assert (page.seconds(after_seconds=1), tab.input_value("#speed")) == (0.03, "0.5")
    for control in ("#ghost", "#forward", "#play", "#reset", "#scrub", "#events button"):
        tab.click(control)
        before = page.text("play"), tab.is_checked("#ghost"), page.seconds()
        press("Space")
        assert page.text("play") != before[0], control
        assert (tab.is_checked("#ghost"), page.seconds()) == before[1:], control

    tab.focus("#events li:last-child button")
    press("Tab")
    before = page.text("play"), tab.is_checked("#ghost")
    press("Space")
    assert (page.text("play"), not tab.is_checked("#ghost")) == before, "Tab, then Space, ticks it"


@pytest.mark.slow
@pytest.mark.parametrize("screen", SCREENS)
def test_every_control_fits_the_screen_and_a_finger(visit, helped, screen):
    page, (width, height) = visit(helped, screen=SCREENS[screen]), SCREENS[screen]
    controls = page.tab.locator("#stage :is(button, select, #scrub)")
    boxes = controls.evaluate_all("all => all.map((one) => one.getBoundingClientRect().toJSON())")
    boxes = np.array([[box[key] for key in ("x", "y", "width", "height")] for box in boxes])
    low, high = boxes[:, :2], boxes[:, :2] + boxes[:, 2:]
    assert len(boxes) == 6 and boxes[:, 2:].min() >= 44
    assert (low >= 0).all() and (high <= [width, height]).all()
    overlaps = ((low[:, None] < high - 0.5) & (low < high[:, None] - 0.5)).all(axis=-1)
    assert overlaps.sum() == len(boxes), "a control covers another"
    assert (
        page.tab.locator("#scrub").bounding_box()["width"] > (0.7 if height > 300 else 0.65) * width
    )
    assert page.tab.locator("#view").bounding_box()["height"] > 0.55 * height
    assert page.tab.locator("#outcome").bounding_box()["y"] < height - 15
    assert page.tab.evaluate("document.documentElement.scrollWidth") <= width
    assert page.tab.evaluate(BROKEN_WORDS) == []
    # Firefox makes no click of a driver's tap, on any page.
    press = (
        page.tab.tap if page.tab.context.browser.browser_type.name == "chromium" else page.tab.click
    )
    for button in ("#forward", "#forward", "#back"):
        press(button)
    assert page.seconds(after_seconds=1) == 0.03


@pytest.mark.slow
def test_a_close_camera_keeps_a_leap_and_a_fall_in_the_picture(visit, stumbling):
    page = visit(stumbling)
    page.tab.dispatch_event("#view", "wheel", {"deltaY": -5000})
    for frame in (10, 14, 20):
        assert orange(page.scrub(frame)).sum() > 3000, frame


@pytest.mark.slow
def test_the_view_pans_and_resets(visit, walking):
    page = visit(walking)
    start, panned = page.scrub(0), page.drag(100, -30, "right")
    moved = np.argwhere(orange(panned)).mean(axis=0) - np.argwhere(orange(start)).mean(axis=0)
    assert moved == pytest.approx([-30, 100], abs=10)
    for key in ("+", "Shift+ArrowLeft"):
        before = page.look()
        page.tab.keyboard.press(key)
        assert (page.look() != before).any() and page.seconds() == 0
    page.tab.click("#reset")
    assert (page.look() == start).all()


@pytest.mark.slow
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


@pytest.mark.slow
def test_the_humanoid_is_one_figure(visit, clip_player, tmp_path):
    write_page(clip_player, standing(clip_player), tmp_path / "page.html")
    page = visit(tmp_path / "page.html")
    for _ in range(8):  # to the front
        page.tab.keyboard.press("Shift+ArrowLeft")
    assert pieces(page.look()) == 1


@pytest.mark.slow
def test_the_camera_follows_orbits_and_zooms(visit, walking):
    page = visit(walking)
    side = orange(page.scrub(120))
    assert np.nonzero(side)[1].mean() == pytest.approx(WIDTH / 2, abs=15)
    behind = orange(page.drag(230, 0))
    assert (behind != side).sum() > 0.3 * side.sum()
    page.tab.dispatch_event("#view", "wheel", {"deltaY": 693})
    assert orange(page.look()).sum() == pytest.approx(behind.sum() / 4, rel=0.25)


@pytest.mark.slow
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


@pytest.mark.slow
def test_the_ghost_and_the_critics_value(visit, tiny_run, tmp_path):
    run = tiny_run("args/amp.txt")
    replay(run, "--html", tmp_path / "page.html", "--seconds", 1, *NO_FALLS)
    page = visit(tmp_path / "page.html")
    assert green(page.scrub(25)).sum() > 500
    _, critic = record(player_of(run, *NO_FALLS), 1)[25].readings
    assert page.chart(1, "p").text_content().startswith(f"Critic's value {critic.value:.1f} ")
    page.tab.uncheck("#ghost")
    assert not green(page.look()).any()


@pytest.mark.slow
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


@pytest.mark.slow
def test_names_stay_text(visit, clip_player, tmp_path):
    player = copy.copy(clip_player)
    player.title = player.subtitle = '</script><!--<script><b id="x">$scripts & "走"\u2028\\'
    name, (frame, *_) = player.title, record(player, 0.1)
    event = Event(FAILURE._replace(name=name, symbol=name), name, name + "!", name + "?")
    marker = Marker(np.ones(3), 0.01, label=name)
    reading = Reading(WORLD_ERROR._replace(name=name, unit=name, meaning=name), 0)
    frames = [replace(frame, markers=[marker], readings=[reading], events=[event])] * 2
    write_page(player, frames, tmp_path / "page.html")
    page = visit(tmp_path / "page.html")
    assert page.text("news") == page.text("marks b") == page.text("events span") == name
    assert page.text("title") == page.text("subtitle") == player.title
    assert not page.tab.locator("#x").count() and orange(page.look()).any()


def test_a_browser_without_webgl_is_told_so(visit, walking):
    page = visit(walking, "HTMLCanvasElement.prototype.getContext = () => null;")
    assert page.tab.is_visible("#problem") and page.tab.is_visible("#subtitle")


@pytest.mark.slow
def test_a_take_shows_its_verdict_its_limit_and_its_help(visit, helped):
    page = visit(helped, screen=SCREENS["desktop"])
    assert page.text("verdict") == "Lost at 1.4 sIt needs a box.Add one."
    assert page.tab.locator("#events p").all_text_contents() == ["The jump is too high."]
    scale = [page.chart(0, part).text_content() for part in (".low", ".top", ".rule")]
    assert scale == ["0", "1", "fails above 0.5 m"]
    plot, rule = (page.chart(0, part).bounding_box() for part in (".plot", ".rule"))
    assert rule["y"] - plot["y"] == pytest.approx(plot["height"] / 2, abs=1)

    helping, missing = (band.bounding_box() for band in page.tab.locator("#marks span").all())
    ends = np.array([helping["x"] - plot["x"], helping["width"]]) / plot["width"]
    assert ends == pytest.approx([0.25, 0.25], abs=0.005)
    assert missing["y"] >= helping["y"] + helping["height"], "one band hides another"
    assert not violet(page.scrub(14)).any() and violet(page.scrub(16)).sum() > 300
    assert (page.text("news"), page.chart(1, "b").text_content()) == ("Helped", "25.0 % of weight")
    assert page.tab.locator("#key li:has(.arrow)").text_content() == ASSIST.name


def violet(image):
    return (image[..., 2] > image[..., 0] + 20) & (image[..., 0] > image[..., 1] + 40)


@pytest.mark.slow
def test_a_click_on_a_curve_goes_to_that_time(visit, helped):
    page = visit(helped)
    plot = page.chart(0, ".plot")
    plot.click(position={"x": 0.75 * plot.bounding_box()["width"], "y": 5})
    assert page.seconds(after_seconds=1) == 1.5


@pytest.mark.slow
@pytest.mark.parametrize(("key", "frame"), [("ArrowRight", 16), ("ArrowLeft", 14)])
def test_the_first_step_after_a_pause_is_one_frame(visit, walking, key, frame):
    page = visit(walking)
    page.look(after_seconds=15.8 / 30)
    page.tab.click("#play")
    assert page.seconds() == 0.5
    page.tab.keyboard.press(key)
    assert page.seconds() == round(frame / 30, 2)


@pytest.mark.slow
def test_a_phone_keeps_the_character_and_a_distant_ghost_in_the_picture(visit, helped):
    page = visit(helped, screen=SCREENS["phone"])
    for frame in (43, 50, 60):
        image = page.scrub(frame)
        for figure in (orange(image), green(image)):
            assert figure.sum() > 50 and not figure[:, [0, -1]].any(), frame
    words = page.tab.locator("header").bounding_box()["height"]
    assert np.nonzero(orange(page.scrub(0)))[0].min() > words + 40, "the words cover the head"
    page.tab.dispatch_event("#view", "wheel", {"deltaY": -5000})
    assert orange(page.scrub(60)).sum() > 500


@pytest.mark.slow
@pytest.mark.parametrize("pan", [(120, 0), (0, 120), (-190, -190)])
def test_no_pan_and_zoom_loses_the_character(visit, walking, pan):
    page = visit(walking)
    page.scrub(0)
    page.drag(*pan, "right")
    page.tab.dispatch_event("#view", "wheel", {"deltaY": -5000})
    image = page.look()
    assert (orange(image) | (image[..., 2] > 1.7 * image[..., 0])).sum() > 1000


def with_additions(player, xml):
    """The player's character in a world that also holds what `xml` describes."""
    source, spec = copy.copy(player), mujoco.MjSpec.from_string(player.character.mjcf)
    spec.attach(mujoco.MjSpec.from_string(xml), frame=spec.worldbody.add_frame(), prefix="/")
    source.model = spec.compile()
    return source


@pytest.mark.slow
def test_the_camera_stays_above_terrain(visit, clip_player, tmp_path):
    source = with_additions(clip_player, HILLS)
    qpos = np.r_[0, 0, 2.9, source.model.qpos0[3:]]
    write_page(source, [Frame(qpos)] * 2, tmp_path / "page.html")
    page = visit(tmp_path / "page.html")
    page.drag(0, -100)
    for image in (page.look(), page.drag(0, -150, "right")):
        assert orange(image).sum() > 300 and green(image)[-1].all()


@pytest.mark.slow
def test_other_characters_props_and_scenery_are_drawn_and_named(visit, clip_player, tmp_path):
    source = with_additions(clip_player, COMPANY)
    reference = standing(clip_player)[0].qpos
    frame = Frame(np.r_[reference, source.model.qpos0[len(reference) :]], reference)
    write_page(source, [frame] * 2, tmp_path / "page.html")
    page = visit(tmp_path / "page.html")
    image = page.look()
    red, greens, blue = np.moveaxis(image, -1, 0)
    wedge, box = (red > 90) & (greens < 50) & (blue < 50), (np.minimum(red, greens) > blue + 120)
    assert min(part.sum() for part in (orange(image), violet(image), wedge, box)) > 30
    assert not green(image).any(), "a ghost that is out of place"
    assert all(
        name in page.text("key") for name in ("Another character", "Prop: crate", "Scenery: ramp")
    )
