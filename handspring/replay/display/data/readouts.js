// The curves, figures and words beside the picture. Names from the recording are only ever set as text.

// In metres. A chart that was scaled to a small error would make it look large.
const LEAST_ERROR_SCALE = 0.1;

const element = (id) => document.getElementById(id);

function create(tag, parent, properties) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

// Draws `values` over time, with a break at each new episode, on a scale that reaches at least `top`.
// Returns the chart's cursor.
function drawChart(chart, values, starts, top) {
  const low = values.reduce((a, b) => Math.min(a, b), 0), high = values.reduce((a, b) => Math.max(a, b), top);
  const { width, height } = chart.querySelector("svg").viewBox.baseVal;
  const step = (value, i) => (starts.has(i) ? "M" : "L")
    + [width * i / (values.length - 1 || 1), height * (high - value) / (high - low || 1)];
  chart.hidden = false;
  chart.querySelector("path").setAttribute("d", values.map(step).join(""));
  return chart.querySelector("i");
}

class Readouts {
  // `goTo` is called with the last frame of the episode that the user picks.
  constructor(playback, goTo) {
    this.playback = playback;
    const { errors, values, endings, outcome } = playback.recording;
    this.cursors = [["tracking", errors, LEAST_ERROR_SCALE], ["critic", values, -Infinity]]
      .filter(([, curve]) => curve)
      .map(([id, curve, top]) => drawChart(element(id), curve, playback.starts, top));
    if (errors) {
      const mean = errors.reduce((a, b) => a + b) / errors.length, worst = errors.reduce((a, b) => Math.max(a, b));
      element("error-range").textContent = `mean ${mean.toFixed(3)}, worst ${worst.toFixed(3)}`;
    }
    element("episodes").hidden = !outcome;
    element("outcome").textContent = outcome;
    element("outcome").classList.toggle("failed", endings.some(({ failed }) => failed));
    for (const ending of endings) this.addEnding(ending, goTo);
    if (!endings.length) {
      this.addButton({ textContent: "The episode was still going when the replay ended" }, () => goTo(playback.last));
    }
  }

  addEnding({ frame, text, failed }, goTo) {
    const className = failed ? "failed" : "";
    create("i", element("marks"), { className }).style.left = `${100 * frame / this.playback.last}%`;
    this.addButton({ className, textContent: text }, () => goTo(frame));
  }

  addButton(properties, action) {
    create("button", create("li", element("episode-list")), properties).onclick = () => {
      element("episodes").open = false;
      element("outcome").focus();
      action();
    };
  }

  show(time) {
    const { dt, errors, values, endings, endingSeconds } = this.playback.recording, frame = Math.floor(time);
    const [now, length] = [time, this.playback.last].map((frames) => (frames * dt).toFixed(2));
    element("scrub").value = time;
    element("scrub").setAttribute("aria-valuetext", `${now} of ${length} seconds`);
    element("clock").textContent = `${now} / ${length} s`;
    if (errors) element("error").textContent = `${errors[frame].toFixed(3)} m`;
    if (values) element("value").textContent = values[frame].toFixed(1);
    for (const cursor of this.cursors) cursor.style.left = `${100 * time / this.playback.last}%`;

    const recent = endings.findLast(({ frame }) => frame <= time && (time - frame) * dt < endingSeconds);
    const banner = element("ending"), text = recent?.text ?? "";
    banner.classList.toggle("failed", Boolean(recent?.failed));
    if (banner.textContent !== text) banner.textContent = text; // or a screen reader would repeat it
  }
}
