"""Retargeting: fitting a `SourceMotion` of any human skeleton onto the humanoid.

`importer` runs the steps in order. `rig` works out the file's bones, units and axes, with the help
of the other modules in `rigs`. `posing` copies each pose onto the humanoid, and `cleanup` removes
noise. Last, `contacts` and `feet` plant the feet, and `arms` keeps the arms out of the body.
`back` puts the humanoid's motion on a rig again.

Array shapes are given in brackets, where F is the number of frames and nq the size of a pose.
"""
