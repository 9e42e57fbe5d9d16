// A camera that follows the character, and the gestures that orbit, zoom and pan it.

// How far the character may be from the middle of the picture, as a share of the way to its edge.
const SLACK = 0.25; // for the camera's own steadying
const FARTHEST = 0.75; // in all
const USUAL_DISTANCE = 2.3; // in the character's sizes

class Camera {
  // `size` is the character's, in metres. `ground` gives the height under a point.
  constructor(size, ground) {
    Object.assign(this, { size, ground });
    this.reset();
  }

  reset() {
    Object.assign(this, { azimuth: 1.92, elevation: 0.22, distance: USUAL_DISTANCE * this.size, shift: [0, 0] });
  }

  orbit(across, down) {
    this.azimuth -= across;
    this.elevation = clamp(this.elevation + down, 0, 1.5);
  }

  zoom(factor) {
    this.distance = clamp(this.distance * factor, 0.6 * this.size, 20 * this.size);
  }

  // The arguments are shares of the picture's width and height. Panning slides the picture as a
  // shifted lens does, so it never moves the eye.
  pan(across, down) {
    this.shift = add(this.shift, [2 * across, -2 * down]).map((value) => clamp(value, -FARTHEST, FARTHEST));
  }

  // Aims at the `steady` shot, so as not to sway, unless the present `shot` is too far from it.
  // A shot is a point and how many times farther to stand. The main character's `centre` stays in view.
  // Words lie over the top `covered` pixels of the picture, so it is framed in the rest.
  view(centre, shot, steady, { width, height, covered }) {
    const { azimuth, elevation } = this, level = Math.cos(elevation);
    const distance = this.distance * Math.max(steady[3], 0.8 * shot[3]);
    const lag = subtract(steady, shot).slice(0, 3), allowed = SLACK * distance / FOCAL_LENGTH;
    // Whoever zooms in wants the main character, and not the space between it and the others.
    const aim = mix(centre, shot, Math.min(this.distance / USUAL_DISTANCE / this.size, 1) ** 2);
    const focus = add(aim, scale(lag, allowed / Math.max(Math.hypot(...lag), allowed)));
    const eye = subtract(focus, scale([level * Math.cos(azimuth), level * Math.sin(azimuth), -Math.sin(elevation)], distance));
    // It rises until it sees over the ground, at its own place and on the way there.
    for (const share of [0.4, 0.6, 0.8, 1]) {
      const least = this.ground(mix(focus, eye, share)) + 0.1 * this.size;
      eye[2] = Math.max(eye[2], focus[2] + (least - focus[2]) / share);
    }
    const ahead = unit(subtract(focus, eye)), right = unit(cross(ahead, [0, 0, 1])), up = cross(right, ahead);
    const lens = [width, height].map((length) => FOCAL_LENGTH * Math.min(width, height - covered) / length);
    const seen = subtract(centre, eye), shift = [right, up].map((axis, i) => {
      const place = lens[i] * dot(seen, axis) / Math.max(dot(seen, ahead), 0.1);
      const lost = [0, covered / height][i], reach = FARTHEST * (1 - lost);
      return clamp(place + this.shift[i], -reach, reach) - place - lost;
    });
    return { eye, right, up, ahead, focus, lens, shift };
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
      camera.pan(moved[0] / pointers.size / canvas.clientWidth, moved[1] / pointers.size / canvas.clientHeight);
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
