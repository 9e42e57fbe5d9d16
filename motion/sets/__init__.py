"""A clip's set: the steps, seats and other props that its performer touches.

`finding` works a set out from the motion, and `reading` takes one from the user's file, which
`convex` cuts into pieces that MuJoCo can collide. `writing` exports a set, `space` says where a
file's axes lie in a take's world, and `ground` measures heights above a set.
"""
