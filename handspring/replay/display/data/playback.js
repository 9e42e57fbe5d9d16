// A recording, and what it shows at any time. Times are in frames, and may be fractional.

const GHOST_COLOR = [0.2, 0.75, 0.45, 0.3];
const STEADYING_SECONDS = 0.3;

class Playback {
  // `changed` is called when there is more to draw.
  constructor(recording, changed) {
    this.recording = recording;
    this.last = recording.frames - 1;
    this.starts = new Set(recording.starts);
    this.poses = decode(recording.poses, Float32Array);
    this.references = decode(recording.references, Float32Array);
    this.shots = decode(recording.shots, Float32Array);
    this.geoms = recording.geoms.map((geom) => ({ ...geom, shape: shapeOf(geom, recording.meshes) }));
    this.terrain = recording.terrain.map((geom) => (
      { shape: shapeOf(geom, recording.meshes), position: [0, 0, 0], quat: [1, 0, 0, 0], color: geom.color }));
    this.skins = recording.skins.map((skin) => new Skin(skin, changed));
    this.sphere = capsule(1, 0);
    this.arrow = arrow();
  }

  // How far along the timeline `time` is.
  share(time) {
    return time / (this.last || 1);
  }

  // The frames on either side of `time`, and the second's share. Nothing blends across a reset.
  around(time) {
    const before = Math.floor(time), cut = before === this.last || this.starts.has(before + 1);
    return [before, cut ? before : before + 1, time - before];
  }

  pose(track, body, time) {
    const bodies = track.length / 7 / this.recording.frames, [before, after, share] = this.around(time);
    const read = (frame, from, to) => {
      const row = 7 * (frame * bodies + body);
      return Array.from(track.subarray(row + from, row + to));
    };
    const first = read(before, 3, 7), second = read(after, 3, 7);
    return {
      position: mix(read(before, 0, 3), read(after, 0, 3), share),
      quat: unit(mix(first, scale(second, dot(first, second) < 0 ? -1 : 1), share)),
    };
  }

  // All that the renderer draws.
  scene(time, withGhost, withSkin) {
    const skins = withSkin ? this.skins : [];
    const geoms = this.geoms.filter(({ body }) => !skins.some((skin) => skin.bodies.includes(body)));
    const placed = (track) => [
      ...geoms.map((geom) => ({ ...geom, ...this.pose(this[track], geom.body, time) })),
      ...skins.flatMap((skin) => skin.items((bone) => this.pose(skin[track], bone, time))),
    ];
    return {
      solids: placed("poses"),
      ghosts: (withGhost ? placed("references") : []).map((item) => ({ ...item, color: GHOST_COLOR })),
      markers: this.markers(time), terrain: this.terrain, casters: this.shadowCasters(time),
    };
  }

  // Spheres that stand for the character in its shadow on terrain, as x, y, z and a radius each.
  shadowCasters(time) {
    if (!this.terrain.length) return [];
    return this.geoms.flatMap(({ body, position, size }) => {
      const pose = this.pose(this.poses, body, time);
      return [...add(pose.position, rotate(pose.quat, position)), Math.max(...size)];
    });
  }

  markers(time) {
    const [before, after, share] = this.around(time), all = this.recording.markers;
    return all[before].map(({ position, radius, color, tip }) => {
      // Spheres jump from goal to goal, but an arrow travels with the character.
      if (!tip) {
        return { shape: this.sphere, position, quat: [1, 0, 0, 0], color, stretch: [radius, radius, radius] };
      }
      const span = subtract(tip, position), sequels = all[after].filter((one) => one.tip && String(one.color) === String(color));
      const next = sequels.length === 1 ? sequels[0].position : position;
      return {
        shape: this.arrow, position: mix(position, next, share), quat: pointing(span), color,
        stretch: [radius, radius, Math.hypot(...span)],
      };
    });
  }

  // Of each frame's 11 numbers, 3 are the main character's centre of mass. Then come two shots for
  // the camera, of 4 each: without the ghost, and with it.
  aim(time, from, count) {
    const [before, after, share] = this.around(time);
    const read = (frame) => Array.from(this.shots.subarray(11 * frame + from, 11 * frame + from + count));
    return mix(read(before), read(after), share);
  }

  // The centre, the shot, and the shot averaged over the moments around `time` that are in its episode.
  framing(time, withGhost) {
    const [before] = this.around(time), { starts, dt } = this.recording;
    const first = starts.findLast((start) => start <= before);
    const last = (starts.find((start) => start > before) ?? this.last + 1) - 1;
    const shot = (at) => this.aim(at, withGhost ? 7 : 3, 4);
    const offsets = [-1, -0.75, -0.5, -0.25, 0, 0.25, 0.5, 0.75, 1];
    const shots = offsets.map((offset) => shot(clamp(time + offset * STEADYING_SECONDS / dt, first, last)));
    return [this.aim(time, 0, 3), shot(time), scale(shots.reduce(add), 1 / shots.length)];
  }
}
