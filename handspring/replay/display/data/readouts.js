// The curves, marks and figures that go with the picture. Names from the recording are only ever set as text.

const MOST_LANES = 3, MOST_NEWS = 3;

const element = (id) => document.getElementById(id);

function create(tag, parent, properties, styles = {}) {
  const made = parent.appendChild(Object.assign(document.createElement(tag), properties));
  for (const [name, value] of Object.entries(styles)) made.style.setProperty(name, value);
  return made;
}

// Draws a curve over time, with a break at each new episode. Returns a function that shows a time on it.
function addChart({ name, unit, digits, values, asked, limit, rule, range, low, top }, playback, goTo) {
  const chart = element("charts").appendChild(element("chart").content.firstElementChild.cloneNode(true));
  const part = (selector) => chart.querySelector(selector), { width, height } = part("svg").viewBox.baseVal;
  const depth = (value) => (top - clamp(value, low, top)) / (top - low);
  const step = (value, i) => (playback.starts.has(i) ? "M" : "L") + [width * playback.share(i), height * depth(value)];
  part("path.values").setAttribute("d", values.map(step).join(""));
  if (asked) part("path.asked").setAttribute("d", asked.map(step).join(""));
  for (const [key, text] of Object.entries({ name, range, top, low })) part(`.${key}`).textContent = text;
  part(".plot").classList.toggle("floored", limit === low);
  part(".rule").hidden = !rule;
  part(".rule").style.top = `${100 * depth(limit)}%`;
  // The words go at the end where the curve keeps farther from the limit.
  const gap = (some) => some.reduce((least, value) => Math.min(least, Math.abs(value - limit)), Infinity);
  const third = Math.ceil(values.length / 3), side = gap(values.slice(-third)) > gap(values.slice(0, third)) ? "right" : "left";
  create("span", part(".rule"), { textContent: rule }, { [side]: 0 });

  const plot = part(".plot"), seek = ({ clientX }) => {
    const box = plot.getBoundingClientRect();
    goTo(Math.round(playback.last * (clientX - box.left) / box.width));
  };
  plot.onpointerdown = (event) => {
    plot.setPointerCapture(event.pointerId);
    seek(event);
  };
  plot.onpointermove = (event) => plot.hasPointerCapture(event.pointerId) && seek(event);

  const figure = (value) => `${value.toFixed(digits)} ${unit}`.trim();
  return (time) => {
    part("b").textContent = figure(values[Math.floor(time)]);
    if (asked) part("span.asked").textContent = `╌ asked for ${figure(asked[Math.floor(time)])}`;
    part("i").style.left = `${100 * playback.share(time)}%`;
  };
}

// Every event has a mark where it starts. One that lasts also has a band, in the first lane that is free.
function addMarks(playback) {
  const percent = (frames) => `${100 * playback.share(frames)}%`, laneEnds = [-1];
  for (const { first, last, label, symbol, color, failed } of playback.recording.events) {
    const place = { left: percent(first), "--kind": color };
    create("i", element("marks"), { className: failed ? "failed" : "" }, place).dataset.symbol = symbol;
    if (first === last) continue;
    const free = laneEnds.findIndex((end) => end < first);
    const lane = free < 0 ? Math.min(laneEnds.length, MOST_LANES - 1) : free;
    laneEnds[lane] = last;
    const band = create("span", element("marks"), {}, { ...place, width: percent(last - first), "--row": lane });
    create("b", band, { textContent: label });
  }
  element("timeline").style.setProperty("--lanes", laneEnds.length);
}

class Readouts {
  // `goTo` is called with the frame that the user picks on a curve, or in the list of events.
  constructor(playback, goTo) {
    const { curves, events } = playback.recording;
    this.playback = playback;
    this.charts = curves.map((curve) => addChart(curve, playback, goTo));
    this.rows = [...document.querySelectorAll("#events button")];
    this.rows.forEach((row, index) => (row.onclick = () => {
      goTo(events[index].first);
      element("view").scrollIntoView({ block: "nearest" });
    }));
    addMarks(playback);
  }

  show(time) {
    const { dt, events, eventSeconds } = this.playback.recording;
    const [now, length] = [time, this.playback.last].map((frames) => (frames * dt).toFixed(2));
    element("scrub").value = Math.floor(time);
    element("scrub").setAttribute("aria-valuetext", `${now} of ${length} seconds`);
    element("clock").textContent = `${now} /\u00a0${length}\u00a0s`;
    for (const show of this.charts) show(time);

    const current = events.map(({ first, last }) => first <= time && (time - last) * dt < eventSeconds);
    if (String(current) === this.shown) return; // or a screen reader would repeat the news
    this.shown = String(current);
    this.rows.forEach((row, index) => row.setAttribute("aria-current", current[index]));
    element("news").replaceChildren();
    const news = new Map(events.filter((_, index) => current[index]).map(({ label, color }) => [label, color]));
    for (const [label, color] of [...news].slice(-MOST_NEWS)) {
      create("p", element("news"), { textContent: label }, { "--kind": color });
    }
  }
}
