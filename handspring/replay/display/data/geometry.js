// Vectors, quaternions (w, x, y, z) and the triangles of each shape. Z is up.

const add = (a, b) => a.map((value, i) => value + b[i]);
const subtract = (a, b) => a.map((value, i) => value - b[i]);
const scale = (a, factor) => a.map((value) => value * factor);
const dot = (a, b) => a.reduce((sum, value, i) => sum + value * b[i], 0);
const mix = (a, b, share) => a.map((value, i) => value + (b[i] - value) * share);
const unit = (a) => scale(a, 1 / (Math.hypot(...a) || 1));
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const cross = (a, b) => [0, 1, 2].map(
  (i) => a[(i + 1) % 3] * b[(i + 2) % 3] - a[(i + 2) % 3] * b[(i + 1) % 3]);

function rotate([w, ...axis], vector) {
  return add(vector, scale(cross(axis, add(cross(axis, vector), scale(vector, w))), 2));
}

// The rotation that takes the Z axis to `direction`.
function pointing(direction) {
  const [x, y, z] = unit(direction);
  return z < -0.9999 ? [0, 1, 0, 0] : unit([1 + z, -y, x, 0]);
}

function decode(text, Type) {
  const characters = atob(text), bytes = new Uint8Array(characters.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = characters.charCodeAt(i);
  return new Type(bytes.buffer);
}

// A shape is its points, their normals, and three point numbers for each triangle.
// A zero normal asks for flat shading.

const SEGMENTS = 32, ARC_STEPS = 8;

// Turns a profile of [radius, z, radial normal, z normal], from bottom to top, about Z.
function lathe(profile) {
  const points = [], normals = [], faces = [];
  profile.forEach(([radius, z, outward, upward], ring) => {
    for (let i = 0; i < SEGMENTS; i++) {
      const cos = Math.cos(2 * Math.PI * i / SEGMENTS), sin = Math.sin(2 * Math.PI * i / SEGMENTS);
      points.push([radius * cos, radius * sin, z]);
      normals.push([outward * cos, outward * sin, upward]);
      const here = ring * SEGMENTS + i, next = ring * SEGMENTS + (i + 1) % SEGMENTS;
      if (ring) faces.push(here - SEGMENTS, next - SEGMENTS, next, here - SEGMENTS, next, here);
    }
  });
  return { points, normals, faces };
}

function capsule(radius, halfLength) {
  const arc = (from, centre) => Array.from({ length: ARC_STEPS + 1 }, (_, i) => {
    const angle = from + Math.PI / 2 * i / ARC_STEPS, cos = Math.cos(angle), sin = Math.sin(angle);
    return [radius * cos, centre + radius * sin, cos, sin];
  });
  return lathe([...arc(-Math.PI / 2, -halfLength), ...arc(0, halfLength)]);
}

function ellipsoid(radii) {
  const { points, normals, faces } = capsule(1, 0);
  return {
    points: points.map((point) => point.map((value, i) => value * radii[i])),
    normals: normals.map((normal) => unit(normal.map((value, i) => value / radii[i]))),
    faces,
  };
}

function cylinder(radius, half) {
  return lathe([
    [0, -half, 0, -1], [radius, -half, 0, -1], [radius, -half, 1, 0],
    [radius, half, 1, 0], [radius, half, 0, 1], [0, half, 0, 1],
  ]);
}

// Of length 1 along Z, with a shaft of radius 1.
function arrow() {
  return lathe([
    [0, 0, 0, -1], [1, 0, 0, -1], [1, 0, 1, 0], [1, 0.78, 1, 0],
    [1, 0.78, 0, -1], [2.4, 0.78, 0, -1], [2.4, 0.78, 1, 0.3], [0, 1, 1, 0.3],
  ]);
}

const faceted = (points, faces) => ({ points, normals: points.map(() => [0, 0, 0]), faces });

function box(halves) {
  const corner = (_, bits) => halves.map((half, axis) => (bits >> axis & 1 ? half : -half));
  const sides = [[0, 2, 3, 1], [4, 5, 7, 6], [0, 1, 5, 4], [2, 6, 7, 3], [0, 4, 6, 2], [1, 3, 7, 5]];
  return faceted(
    Array.from({ length: 8 }, corner), sides.flatMap(([a, b, c, d]) => [a, b, c, a, c, d]));
}

function mesh({ points, faces }) {
  const values = decode(points, Float32Array);
  const point = (_, i) => Array.from(values.subarray(3 * i, 3 * i + 3));
  return faceted(Array.from({ length: values.length / 3 }, point), decode(faces, Uint32Array));
}

// A MuJoCo geom's shape, in its body's frame.
function shapeOf({ kind, size, position, quat, meshId }, meshes) {
  const { points, normals, faces } = {
    sphere: () => capsule(size[0], 0),
    capsule: () => capsule(size[0], size[1]),
    cylinder: () => cylinder(size[0], size[1]),
    ellipsoid: () => ellipsoid(size),
    box: () => box(size),
    mesh: () => mesh(meshes[meshId]),
  }[kind]();
  return {
    points: points.map((point) => add(position, rotate(quat, point))),
    normals: normals.map((normal) => rotate(quat, normal)),
    faces,
  };
}

// Returns a function that gives the height of the highest of `shapes`, or of the floor, at a point.
function groundOf(shapes) {
  const CELLS = 128, cells = new Map(), points = shapes.flatMap((shape) => shape.points);
  const reach = [0, 1].map((i) => points.reduce((most, point) => Math.max(most, Math.abs(point[i])), 1));
  const cell = (point, i) => Math.floor(CELLS * point[i] / reach[i]);
  const area = (p, q, [x, y]) => (p[0] - x) * (q[1] - y) - (p[1] - y) * (q[0] - x);
  for (const { points, faces } of shapes) {
    for (let i = 0; i < faces.length; i += 3) {
      const face = [points[faces[i]], points[faces[i + 1]], points[faces[i + 2]]];
      if (area(...face) < 1e-9) continue; // it does not look up
      const [xs, ys] = [0, 1].map((axis) => face.map((point) => cell(point, axis)));
      for (let x = Math.min(...xs); x <= Math.max(...xs); x++) {
        for (let y = Math.min(...ys); y <= Math.max(...ys); y++) {
          const key = 4 * CELLS * x + y;
          (cells.get(key) ?? cells.set(key, []).get(key)).push(face);
        }
      }
    }
  }
  return (point) => (cells.get(4 * CELLS * cell(point, 0) + cell(point, 1)) ?? []).reduce((height, [a, b, c]) => {
    const shares = [area(b, c, point), area(c, a, point), area(a, b, point)];
    return Math.min(...shares) < 0 ? height : Math.max(height, dot(shares, [a[2], b[2], c[2]]) / area(a, b, c));
  }, 0);
}
