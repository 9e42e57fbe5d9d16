// The user's own mesh, which the graphics card bends around its bones.

// Each vertex attribute's type and width, in the order of the shader's locations. Whole numbers
// stand for fractions, except the joints'.
const SKIN_ATTRIBUTES = {
  points: [Float32Array, 3], normals: [Int8Array, 3], uvs: [Float32Array, 2],
  colors: [Uint8Array, 3], joints: [Uint16Array, 4], weights: [Uint16Array, 4],
};

class Skin {
  // `loaded` is called when a picture is ready to be drawn.
  constructor({ poses, references = "", surfaces, pictures, bodies }, loaded) {
    this.bodies = bodies; // the simulated ones that it stands for
    this.poses = decode(poses, Float32Array);
    this.references = decode(references, Float32Array);
    const images = pictures.map((src) => Object.assign(new Image(), { onload: loaded, src }));
    this.surfaces = surfaces.map((surface) => ({
      shape: {
        attributes: Object.entries(SKIN_ATTRIBUTES).map(([name, [Type, width]]) => (
          { values: decode(surface[name], Type), width, isFraction: name !== "joints" })),
        faces: decode(surface.faces, Uint32Array),
      },
      bones: surface.bones, binds: decode(surface.binds, Float32Array), image: images[surface.picture],
    }));
  }

  // The renderer's items, given a function from a bone to its position and rotation.
  // `joints` holds four columns of three numbers for each joint.
  items(poseOf) {
    const poses = [];
    return this.surfaces.map(({ shape, bones, binds, image }) => {
      const joints = new Float32Array(binds.length);
      bones.forEach((bone, joint) => {
        const { position, quat } = (poses[bone] ??= poseOf(bone));
        for (let column = 0; column < 4; column++) {
          const turned = rotate(quat, [0, 4, 8].map((row) => binds[12 * joint + row + column]));
          joints.set(column < 3 ? turned : add(turned, position), 12 * joint + 3 * column);
        }
      });
      return { shape, joints, image, position: [0, 0, 0], quat: [1, 0, 0, 0], color: [1, 1, 1, 1] };
    });
  }
}
