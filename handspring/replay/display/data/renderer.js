// Draws solids, their shadows and a ghost over an endless floor and any terrain, with WebGL 2.

const COMMON = `#version 300 es
precision highp float;
uniform vec3 eye, right, up, ahead, focus;
uniform vec2 lens, shift;
const vec3 SUN = normalize(vec3(-0.45, -0.4, 1.0));
`;

const BACKDROP_VERTEX = `
out vec3 ray;
void main() {
  vec2 corner = vec2(gl_VertexID & 1, gl_VertexID >> 1) * 4.0 - 1.0;
  ray = ahead + right * (corner.x - shift.x) / lens.x + up * (corner.y - shift.y) / lens.y;
  gl_Position = vec4(corner, 0.0, 1.0);
}`;

const BACKDROP_FRAGMENT = `
in vec3 ray;
out vec4 pixel;
const vec3 HAZE = vec3(0.91, 0.935, 0.965), SKY = vec3(0.62, 0.76, 0.94);
void main() {
  vec3 direction = normalize(ray);
  vec2 spot = eye.xy + direction.xy * eye.z / max(-direction.z, 1e-4);
  // One-metre squares, averaged over the pixel so that distant ones do not shimmer.
  vec2 width = fwidth(spot) + 1e-4;
  vec2 wave = 2.0 * (abs(fract((spot - width / 2.0) / 2.0) - 0.5)
                   - abs(fract((spot + width / 2.0) / 2.0) - 0.5)) / width;
  vec3 ground = mix(vec3(0.71, 0.75, 0.81), vec3(0.80, 0.83, 0.88), 0.5 - 0.5 * wave.x * wave.y);
  ground = mix(HAZE, ground, exp(-pow(distance(spot, focus.xy) / 16.0, 1.4)));
  vec3 sky = mix(HAZE, SKY, 1.0 - exp(-4.0 * direction.z));
  pixel = vec4(direction.z < 0.0 ? ground : sky, 1.0);
}`;

const SOLID_VERTEX = `
layout(location = 0) in vec3 point;
layout(location = 1) in vec3 normal;
layout(location = 2) in vec2 uv;
layout(location = 3) in vec3 tint;
layout(location = 4) in vec4 joints;
layout(location = 5) in vec4 weights;
uniform vec3 position, stretch;
uniform vec4 quat;
uniform bool shadow, skinned;
uniform highp sampler2D matrices;
out vec3 world, facing, paint;
out vec2 spot;
mat4x3 matrix(float joint) {
  mat4x3 found;
  for (int i = 0; i < 4; i++) found[i] = texelFetch(matrices, ivec2(i, joint), 0).xyz;
  return found;
}
vec3 rotate(vec3 v) { return v + 2.0 * cross(quat.yzw, cross(quat.yzw, v) + quat.x * v); }
void main() {
  world = position + rotate(point * stretch);
  facing = rotate(normal);
  paint = vec3(1.0);
  spot = uv;
  if (skinned) {
    mat4x3 bend = mat4x3(0.0);
    for (int i = 0; i < 4; i++) bend += weights[i] * matrix(joints[i]);
    bend /= dot(weights, vec4(1.0));
    world = bend * vec4(point, 1.0);
    facing = mat3(bend) * normal / length(bend[0]);
    paint = tint;
  }
  if (shadow) world -= SUN * world.z / SUN.z;
  vec3 seen = world - eye;
  float depth = dot(seen, ahead);
  gl_Position = vec4(lens * vec2(dot(seen, right), dot(seen, up)) + shift * depth, depth - 0.1, depth);
}`;

const SOLID_FRAGMENT = `
in vec3 world, facing, paint;
in vec2 spot;
uniform vec4 color;
uniform bool shadow;
uniform sampler2D picture;
out vec4 pixel;
void main() {
  vec3 facet = cross(dFdx(world), dFdy(world));
  vec4 painted = texture(picture, spot) * vec4(paint, 1.0);
  if (painted.a < 0.5) discard;
  // Cloth and hair are seen from behind too.
  vec3 normal = normalize(length(facing) > 0.1 ? faceforward(facing, -facet, facing) : facet);
  vec3 view = normalize(eye - world), base = color.rgb * (color.a < 1.0 ? vec3(1.0) : painted.rgb);
  float light = 0.36 + 0.16 * normal.z + 0.5 * max(dot(normal, SUN), 0.0)
              + 0.3 * max(dot(normal, view), 0.0);
  float gloss = 0.18 * pow(max(dot(normal, normalize(SUN + view)), 0.0), 40.0);
  float rim = pow(1.0 - clamp(dot(normal, view), 0.0, 1.0), 3.0);
  vec3 lit = base * pow(light, 0.7) + gloss + 0.12 * rim;
  pixel = shadow ? vec4(0.1, 0.14, 0.25, 0.28) : vec4(lit, min(color.a + 0.4 * rim, 1.0));
}`;

const MOST_CASTERS = 48;

// A shadow cannot be pressed flat onto terrain, so each part of the character casts a soft spot.
const TERRAIN_FRAGMENT = `
in vec3 world, facing;
uniform vec4 color, casters[${MOST_CASTERS}];
uniform int casterCount;
out vec4 pixel;
void main() {
  vec3 normal = normalize(cross(dFdx(world), dFdy(world)));
  float sun = 1.0, away = distance(world.xy, focus.xy);
  for (int i = 0; i < casterCount && away < 4.0; i++) {
    vec3 towards = casters[i].xyz - world;
    float miss = length(cross(towards, SUN)) / casters[i].w;
    if (dot(towards, SUN) > 0.0) sun *= mix(0.4, 1.0, smoothstep(0.3, 1.3, miss));
  }
  float square = mod(floor(world.x + 0.001) + floor(world.y + 0.001), 2.0);
  vec3 lit = color.rgb * (0.5 + 0.12 * normal.z + 0.5 * mix(0.3, 1.0, sun) * max(dot(normal, SUN), 0.0));
  lit *= (1.0 - 0.05 * square) * mix(0.7, 1.0, smoothstep(0.0, 0.5, normal.z + 0.5 * world.z));
  pixel = vec4(mix(vec3(0.91, 0.935, 0.965), lit, exp(-pow(away / 16.0, 1.4))), 1.0);
}`;

const FOCAL_LENGTH = 2.6;

// An item to draw is { shape, position, quat, color, stretch }, with a shape from geometry.js.
// One from skin.js also has `joints`, and perhaps an `image`.
// All that the graphics context holds is made here, so a new Renderer recovers from its loss.
class Renderer {
  constructor(gl) {
    this.gl = gl;
    this.uploaded = new Map();
    this.backdrop = this.link(BACKDROP_VERTEX, BACKDROP_FRAGMENT);
    this.solid = this.link(SOLID_VERTEX, SOLID_FRAGMENT);
    this.terrain = this.link(SOLID_VERTEX, TERRAIN_FRAGMENT);
    // The joints' matrices stay bound to the second unit, and pictures take turns on the first.
    this.texture(gl.TEXTURE1, gl.NEAREST);
    gl.texImage2D(gl.TEXTURE_2D, 0, gl.RGB32F, 1, 1, 0, gl.RGB, gl.FLOAT, new Float32Array(3));
    this.blank = this.paint(new ImageData(new Uint8ClampedArray(4).fill(255), 1));
    // The canvas stays opaque whatever is blended onto it.
    gl.clearColor(0, 0, 0, 1);
    gl.enable(gl.BLEND);
    gl.blendFuncSeparate(gl.SRC_ALPHA, gl.ONE_MINUS_SRC_ALPHA, gl.ZERO, gl.ONE);
  }

  link(...sources) {
    const gl = this.gl, program = gl.createProgram(), uniforms = {};
    [gl.VERTEX_SHADER, gl.FRAGMENT_SHADER].forEach((type, i) => {
      const shader = gl.createShader(type);
      gl.shaderSource(shader, COMMON + sources[i]);
      gl.compileShader(shader);
      gl.attachShader(program, shader);
    });
    gl.linkProgram(program);
    if (!gl.getProgramParameter(program, gl.LINK_STATUS)) throw Error(gl.getProgramInfoLog(program));
    gl.useProgram(program);
    gl.uniform1i(gl.getUniformLocation(program, "matrices"), 1);
    return { program, at: (name) => (uniforms[name] ??= gl.getUniformLocation(program, name)) };
  }

  texture(unit, filter) {
    const gl = this.gl, texture = gl.createTexture();
    gl.activeTexture(unit);
    gl.bindTexture(gl.TEXTURE_2D, texture);
    gl.texParameteri(gl.TEXTURE_2D, gl.TEXTURE_MIN_FILTER, filter);
    gl.texParameteri(gl.TEXTURE_2D, gl.TEXTURE_MAG_FILTER, filter === gl.NEAREST ? filter : gl.LINEAR);
    return texture;
  }

  paint(image) {
    const gl = this.gl, texture = this.texture(gl.TEXTURE0, gl.LINEAR_MIPMAP_LINEAR);
    gl.texImage2D(gl.TEXTURE_2D, 0, gl.RGBA, gl.RGBA, gl.UNSIGNED_BYTE, image);
    gl.generateMipmap(gl.TEXTURE_2D);
    return texture;
  }

  upload({ points, normals, faces, attributes }) {
    const gl = this.gl, vertices = gl.createVertexArray();
    const types = { Float32Array: gl.FLOAT, Int8Array: gl.BYTE, Uint8Array: gl.UNSIGNED_BYTE, Uint16Array: gl.UNSIGNED_SHORT };
    gl.bindVertexArray(vertices);
    attributes ??= [points, normals].map((rows) => ({ values: new Float32Array(rows.flat()), width: 3 }));
    attributes.forEach(({ values, width, isFraction }, location) => {
      gl.bindBuffer(gl.ARRAY_BUFFER, gl.createBuffer());
      gl.bufferData(gl.ARRAY_BUFFER, values, gl.STATIC_DRAW);
      gl.enableVertexAttribArray(location);
      gl.vertexAttribPointer(location, width, types[values.constructor.name], isFraction, 0, 0);
    });
    gl.bindBuffer(gl.ELEMENT_ARRAY_BUFFER, gl.createBuffer());
    gl.bufferData(gl.ELEMENT_ARRAY_BUFFER, new Uint32Array(faces), gl.STATIC_DRAW);
    return vertices;
  }

  draw(view, { solids, markers, ghosts, terrain, casters }) {
    const gl = this.gl;
    gl.viewport(0, 0, gl.drawingBufferWidth, gl.drawingBufferHeight);
    gl.clear(gl.COLOR_BUFFER_BIT | gl.DEPTH_BUFFER_BIT | gl.STENCIL_BUFFER_BIT);
    gl.disable(gl.DEPTH_TEST);
    this.use(this.backdrop, view);
    gl.bindVertexArray(null);
    gl.drawArrays(gl.TRIANGLES, 0, 3);

    // Shadows are the solids pressed onto the floor. The stencil darkens each pixel once.
    this.use(this.solid, view);
    gl.enable(gl.STENCIL_TEST);
    gl.stencilFunc(gl.EQUAL, 0, 255);
    gl.stencilOp(gl.KEEP, gl.KEEP, gl.INCR);
    gl.uniform1i(this.solid.at("shadow"), 1);
    this.drawItems([...solids, ...markers]);
    gl.uniform1i(this.solid.at("shadow"), 0);
    gl.disable(gl.STENCIL_TEST);

    gl.enable(gl.DEPTH_TEST);
    gl.depthFunc(gl.LEQUAL);
    if (terrain.length) {
      const spheres = casters.slice(0, 4 * MOST_CASTERS);
      this.use(this.terrain, view);
      gl.uniform1i(this.terrain.at("casterCount"), spheres.length / 4);
      if (spheres.length) gl.uniform4fv(this.terrain.at("casters"), spheres);
      this.drawItems(terrain, this.terrain);
      this.use(this.solid, view);
    }
    this.drawItems(solids);
    // An arrow shows faintly through the body or the slope that hides it.
    gl.disable(gl.DEPTH_TEST);
    this.drawItems(markers.map((marker) => ({ ...marker, color: marker.color.with(3, 0.2) })));
    gl.enable(gl.DEPTH_TEST);
    this.drawItems(markers);
    // Depth first, so that only the ghost's nearest surface tints what is behind it.
    // It is set back a little, so that a character that matches it keeps its own colours.
    gl.enable(gl.POLYGON_OFFSET_FILL);
    gl.polygonOffset(1, 500);
    gl.colorMask(false, false, false, false);
    this.drawItems(ghosts);
    gl.colorMask(true, true, true, true);
    this.drawItems(ghosts);
    gl.disable(gl.POLYGON_OFFSET_FILL);
  }

  use({ program, at }, view) {
    const gl = this.gl;
    gl.useProgram(program);
    for (const [name, value] of Object.entries(view)) gl[`uniform${value.length}fv`](at(name), value);
  }

  drawItems(items, { at } = this.solid) {
    const gl = this.gl;
    for (const { shape, position, quat, color, stretch = [1, 1, 1], joints, image } of items) {
      gl.uniform3fv(at("position"), position);
      gl.uniform3fv(at("stretch"), stretch);
      gl.uniform4fv(at("quat"), quat);
      gl.uniform4fv(at("color"), color);
      gl.uniform1i(at("skinned"), Boolean(joints));
      if (joints) {
        gl.activeTexture(gl.TEXTURE1);
        gl.texImage2D(gl.TEXTURE_2D, 0, gl.RGB32F, 4, joints.length / 12, 0, gl.RGB, gl.FLOAT, joints);
      }
      if (image?.complete && image.naturalWidth && !this.uploaded.has(image)) this.uploaded.set(image, this.paint(image));
      gl.activeTexture(gl.TEXTURE0);
      gl.bindTexture(gl.TEXTURE_2D, this.uploaded.get(image) ?? this.blank);
      if (!this.uploaded.has(shape)) this.uploaded.set(shape, this.upload(shape));
      gl.bindVertexArray(this.uploaded.get(shape));
      gl.drawElements(gl.TRIANGLES, shape.faces.length, gl.UNSIGNED_INT, 0);
    }
  }
}
