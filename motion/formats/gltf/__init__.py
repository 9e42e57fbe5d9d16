"""glTF 2.0, the format of .gltf, .glb, .vrm and .vrma files.

`document` holds a file in memory, `animation` samples its takes, `skeleton` finds its bones, and
`writer` puts a new motion into it. `stick_figure` gives a skeleton with no mesh something to show.
"""
