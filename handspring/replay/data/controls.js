// The page's buttons, camera and clock. Names from the recording are only ever set as text.

const element = (id) => document.getElementById(id);

function showValues(values) {
  element("critic").hidden = false;
  const low = values.reduce((a, b) => Math.min(a, b), 0);
  const high = values.reduce((a, b) => Math.max(a, b));
  const point = (value, i) => `${i / (values.length - 1)},${(high - value) / (high - low || 1)}`;
  element("curve").setAttribute("points", values.map(point).join(" "));
}

function orbitWithPointers(canvas, camera, size, changed) {
  const pointers = new Map();
  const zoom = (factor) => (camera.distance = clamp(camera.distance * factor, 0.6 * size, 20 * size));
  const spread = () => Math.hypot(...subtract(...pointers.values()));
  canvas.onpointerdown = (event) => {
    canvas.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, [event.clientX, event.clientY]);
  };
  canvas.onpointerup = canvas.onpointercancel = (event) => pointers.delete(event.pointerId);
  canvas.onpointermove = (event) => {
    if (!pointers.has(event.pointerId)) return;
    const place = [event.clientX, event.clientY], before = pointers.size > 1 && spread();
    const [across, down] = subtract(place, pointers.get(event.pointerId));
    pointers.set(event.pointerId, place);
    if (before) {
      zoom(before / (spread() || before));
    } else {
      camera.azimuth -= 0.006 * across;
      camera.elevation = clamp(camera.elevation + 0.006 * down, 0, 1.5);
    }
    changed();
  };
  canvas.addEventListener("wheel", (event) => {
    event.preventDefault();
    zoom(Math.exp(0.001 * event.deltaY));
    changed();
  }, { passive: false });
}

function start(recording, gl) {
  const renderer = new Renderer(gl), playback = new Playback(recording, renderer);
  const { dt, values, size } = recording, canvas = gl.canvas, last = playback.last;
  const camera = { azimuth: 1.92, elevation: 0.22, distance: 2.6 * size };
  let time = 0, playing = true, stale = true, previous = null;
  const changed = () => (stale = true);

  function setPlaying(wanted) {
    playing = wanted;
    element("play").textContent = playing ? "Pause" : "Play";
  }

  function goTo(frame) {
    setPlaying(false);
    time = clamp(frame, 0, last);
    changed();
  }

  function draw() {
    const [width, height] = [canvas.clientWidth, canvas.clientHeight].map(
      (length) => Math.round(length * Math.min(devicePixelRatio, 2)));
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    const ghosts = element("ghost").checked ? playback.ghosts(time) : [];
    renderer.draw({ ...camera, focus: playback.focus(time) }, playback.solids(time), ghosts);
    element("scrub").value = time;
    element("clock").value = `${(time * dt).toFixed(2)} / ${(last * dt).toFixed(2)} s`;
    if (!values) return;
    element("value").value = values[Math.floor(time)].toFixed(1);
    for (const end of ["x1", "x2"]) element("cursor").setAttribute(end, time / last);
  }

  function tick(now) {
    const seconds = (now - (previous ?? now)) / 1000;
    previous = now;
    if (playing) time = (time + seconds * element("speed").value / dt) % last;
    if (playing || stale) draw();
    stale = false;
    requestAnimationFrame(tick);
  }

  element("scrub").max = last;
  element("scrub").oninput = (event) => goTo(Number(event.target.value));
  element("play").onclick = () => setPlaying(!playing);
  element("ghost").onchange = window.onresize = changed;
  element("ghost-label").hidden = !recording.references;
  window.onkeydown = (event) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    // A focused control keeps the keys that mean something to it.
    if (event.key === " " && !event.target.matches("button, select, #ghost")) setPlaying(!playing);
    else if (step && !event.altKey && !event.target.matches("select")) goTo(Math.round(time) + step);
    else return;
    event.preventDefault();
  };
  orbitWithPointers(canvas, camera, size, changed);
  if (values) showValues(values);
  requestAnimationFrame(tick);
}

{
  const recording = JSON.parse(element("recording").textContent);
  document.title = element("title").textContent = recording.title;
  element("subtitle").textContent = recording.subtitle;
  const gl = element("view").getContext("webgl2", { stencil: true });
  if (gl) start(recording, gl);
  else element("problem").hidden = false;
}
