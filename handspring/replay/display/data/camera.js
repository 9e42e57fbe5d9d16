// A camera that follows the character, and the gestures that orbit, zoom and pan it.

// How far the character may be from the middle of the picture, as a share of the way to its edge.
const SLACK = 0.25;

class Camera {
  // `size` is the character's, in metres.
  constructor(size) {
    this.size = size;
    this.reset();
  }

  reset() {
    Object.assign(this, { azimuth: 1.92, elevation: 0.22, distance: 2.3 * this.size, shift: [0, 0] });
  }

  orbit(across, down) {
    this.azimuth -= across;
    this.elevation = clamp(this.elevation + down, 0, 1.5);
  }

  zoom(factor) {
    this.distance = clamp(this.distance * factor, 0.6 * this.size, 20 * this.size);
  }

  // The arguments are shares of the picture's shorter side.
  pan(across, down) {
    const metres = scale([-across, down], 2 * this.distance / FOCAL_LENGTH);
    this.shift = add(this.shift, metres).map((value) => clamp(value, -2 * this.size, 2 * this.size));
  }

  // Aims at the `steady` point, so as not to sway, unless the character's `centre` is too far from it.
  view(centre, steady) {
    const { azimuth, elevation, distance, shift } = this, level = Math.cos(elevation);
    const ahead = [level * Math.cos(azimuth), level * Math.sin(azimuth), -Math.sin(elevation)];
    const right = unit(cross(ahead, [0, 0, 1])), up = cross(right, ahead);
    const lag = subtract(steady, centre), allowed = SLACK * distance / FOCAL_LENGTH;
    const focus = [
      centre, scale(lag, allowed / Math.max(Math.hypot(...lag), allowed)),
      scale(right, shift[0]), scale(up, shift[1]),
    ].reduce(add);
    const eye = subtract(focus, scale(ahead, distance));
    eye[2] = Math.max(eye[2], 0.02 * this.size); // above the floor
    return { eye, right, up, ahead, focus };
  }
}

function steerWithPointers(canvas, camera, changed) {
  const pointers = new Map();
  const spread = () => Math.hypot(...subtract(...pointers.values()));
  canvas.oncontextmenu = (event) => event.preventDefault();
  canvas.onpointerdown = (event) => {
    canvas.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, [event.clientX, event.clientY]);
  };
  canvas.onpointerup = canvas.onpointercancel = (event) => pointers.delete(event.pointerId);
  canvas.onpointermove = (event) => {
    if (!pointers.has(event.pointerId)) return;
    const place = [event.clientX, event.clientY], before = pointers.size > 1 && spread();
    const moved = subtract(place, pointers.get(event.pointerId));
    pointers.set(event.pointerId, place);
    if (before) camera.zoom(before / (spread() || before));
    if (before || event.shiftKey || event.buttons > 1) {
      camera.pan(...scale(moved, 1 / pointers.size / Math.min(canvas.clientWidth, canvas.clientHeight)));
    } else {
      camera.orbit(...scale(moved, 0.006));
    }
    changed();
  };
  canvas.addEventListener("wheel", (event) => {
    event.preventDefault();
    camera.zoom(Math.exp(0.001 * event.deltaY));
    changed();
  }, { passive: false });
}
