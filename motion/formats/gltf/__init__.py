"""glTF 2.0, the format of .gltf, .glb, .vrm and .vrma files.

`document` holds a file in memory, `animation` samples its takes, `nodes` finds its skeletons,
`skeleton` poses one, and `writer` puts a new motion into it. `skin` says where a skeleton's mesh
reaches, `surfaces` reads it for drawing, and `stick_figure` gives one with no mesh something to
show. `root_motion` moves a motion's travel to its root bone.
"""
