"""Leading a robot from its stand into a clip, and from the clip back to its stand.

Only the way out is planned. A lead-in is the lead-out of the clip played backwards, because the
laws of balance are the same in both directions of time.

Points on the floor are complex numbers here, so that to turn one is to multiply it.
"""
