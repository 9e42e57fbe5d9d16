// The page's clock, buttons and keys.

// Playback rests on a failure, and on an event in the last frame, which would otherwise pass unseen.
const REST_SECONDS = 0.6;
const NO_WEBGL = "This page needs WebGL 2, which the browser did not start. "
  + "Turn on its graphics acceleration, or try another browser.";
const LOST_WEBGL = "The browser has stopped the graphics. If they do not come back, reload the page.";

function report(problem) {
  Object.assign(element("problem"), { hidden: !problem, textContent: problem });
}

// The keys work whichever control was used last. But someone who moves among the controls with Tab
// expects Space to press the one that they have reached.
function listenToKeys(actions, shiftedActions) {
  let tabbing = false;
  window.addEventListener("pointerdown", () => (tabbing = false));
  window.addEventListener("keydown", (event) => {
    tabbing ||= event.key === "Tab";
    const action = (event.shiftKey && shiftedActions[event.key]) || actions[event.key];
    if (!action || event.altKey || event.ctrlKey || event.metaKey) return;
    if (event.key === " " && tabbing && event.target.matches("button, select, #key input")) return;
    event.preventDefault();
    if (!tabbing) element("view").focus({ preventScroll: true });
    action();
  });
}

function start(recording, gl) {
  const playback = new Playback(recording, () => changed());
  const size = Math.max(recording.size, ...recording.skins.map((skin) => skin.size));
  const camera = new Camera(size, groundOf(playback.terrain.map(({ shape }) => shape)));
  const readouts = new Readouts(playback, goTo), canvas = gl.canvas, last = playback.last;
  let renderer = new Renderer(gl), time = 0, playing, resting = 0, stale = true, previous = null;
  const changed = () => (stale = true);

  function setPlaying(wanted) {
    playing = wanted;
    if (!playing) time = Math.floor(time + 1e-6); // on a whole frame, so that a step goes to the next
    changed();
    element("play").textContent = playing ? "Pause" : "Play";
  }

  function goTo(frame) {
    setPlaying(false);
    time = clamp(frame, 0, last);
    resting = 0;
  }

  function advance(seconds) {
    if ((resting -= seconds) > 0) return;
    const next = time + seconds * element("speed").value / recording.dt;
    const rest = recording.events.find(({ first, failed }) => (failed || first === last) && time < first && first <= next);
    [time, resting] = rest ? [rest.first, REST_SECONDS] : [next % last || 0, 0];
    changed();
  }

  function draw() {
    const [width, height] = [canvas.clientWidth, canvas.clientHeight].map(
      (length) => Math.round(length * Math.min(devicePixelRatio, 2)));
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    const withGhost = element("ghost")?.checked;
    const header = document.querySelector("header"), overlaid = getComputedStyle(header).position === "absolute";
    const picture = { width, height, covered: overlaid * height * Math.min(header.offsetHeight / canvas.clientHeight, 0.4) };
    const scene = playback.scene(time, withGhost, element("skin")?.checked);
    renderer.draw(camera.view(...playback.framing(time, withGhost), picture), scene);
  }

  function tick(now) {
    if (playing) advance((now - (previous ?? now)) / 1000);
    previous = now;
    if (stale) readouts.show(time);
    if (stale && !gl.isContextLost()) draw();
    stale = false;
    requestAnimationFrame(tick);
  }

  const toggle = () => setPlaying(!playing), step = (frames) => () => goTo(Math.floor(time + 1e-6) + frames);
  const move = (method, ...amounts) => () => {
    camera[method](...amounts);
    changed();
  };
  element("scrub").max = last;
  element("scrub").oninput = (event) => goTo(Number(event.target.value));
  element("play").onclick = toggle;
  element("back").onclick = step(-1);
  element("forward").onclick = step(1);
  element("reset").onclick = canvas.ondblclick = move("reset");
  element("key").onchange = window.onresize = changed;
  listenToKeys({
    " ": toggle, ArrowLeft: step(-1), ArrowRight: step(1),
    "+": move("zoom", 0.8), "=": move("zoom", 0.8), "-": move("zoom", 1.25), 0: move("reset"),
  }, {
    ArrowLeft: move("orbit", -0.15, 0), ArrowRight: move("orbit", 0.15, 0),
    ArrowUp: move("orbit", 0, -0.15), ArrowDown: move("orbit", 0, 0.15),
  });
  steerWithPointers(canvas, camera, changed);

  canvas.addEventListener("webglcontextlost", (event) => {
    event.preventDefault(); // or the browser never restores it
    report(LOST_WEBGL);
  });
  canvas.addEventListener("webglcontextrestored", () => {
    renderer = new Renderer(gl);
    report("");
    changed();
  });
  setPlaying(!matchMedia("(prefers-reduced-motion: reduce)").matches);
  requestAnimationFrame(tick);
}

{
  const recording = JSON.parse(element("recording").textContent);
  const gl = element("view").getContext("webgl2", { stencil: true });
  for (const id of ["controls", "reset", "help"]) element(id).hidden = !gl;
  if (gl) start(recording, gl);
  else report(NO_WEBGL);
}
