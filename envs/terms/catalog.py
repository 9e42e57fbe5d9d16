"""The built-in terms, by kind and name."""

from collections.abc import Callable
from typing import Any

from handspring.envs.terms import actions, body, disturbances, general, skills, terrain
from handspring.envs.terms.clips import (
    gait,
    joystick,
    pace,
    rematch,
    robot,
    steering,
    style,
    tracker,
    tracking,
)
from handspring.envs.terms.goals import dribble, getup, heading, strike, target, task

Maker = Callable[..., Any]
"""A function of the scene, or a subclass of `Term`."""


def _named(*functions: Maker) -> dict[str, Maker]:
    return {function.__name__: function for function in functions}


COMMANDS: dict[str, Maker] = {
    "clip": tracking.ReferenceClip,
    "heading": heading.Heading,
    "matched_clip": steering.MatchedClip,
    "joystick": joystick.Joystick,
    "gait": gait.Gait,
    "getup": getup.Getup,
    "target": target.Target,
    "strike": strike.Strike,
    "dribble": dribble.Dribble,
}
BODY_OBSERVATIONS = _named(
    *(body.root_height, body.root_position, body.root_rotation, body.up_direction),
    *(body.root_velocity, body.root_angular_velocity, body.com_velocity),
    *(body.end_effector_offsets, body.joint_offsets),
    *(body.ball_joint_rotations, body.hinge_angles, body.joint_velocities),
)
OBSERVATIONS = BODY_OBSERVATIONS | _named(
    *(general.contacts, general.last_action, general.entity_state, terrain.height_map),
    joystick.stick,
    *(tracking.phase, tracking.pose_difference, tracker.future, tracker.com_velocity_error),
    *(tracker.root_error, tracker.joint_errors, tracker.velocity_errors, tracker.com_offset),
    *(tracker.end_effector_errors, tracker.end_effector_heights),
    *(heading.heading_goal, getup.getup_time, target.target_goal, strike.strike_goal),
    *(dribble.ball_direction, dribble.ball_position, dribble.ball_velocity, dribble.dribble_goal),
    *(dribble.ball_nearby, dribble.dribble_course, strike.strike_reach, robot.anchor_error),
    *(robot.reference_angles, robot.reference_speeds, robot.joint_speed_errors, robot.last_target),
    robot.reference_outline,
) | {
    "task_goal": task.TaskGoal,
    "foot_offsets": robot.FootOffsets,
    "foot_velocities": robot.FootVelocities,
}  # fmt: skip
ACTIONS: dict[str, Maker] = {"joint_targets": actions.JointTargets, "skills": skills.Skills}
REWARDS = _named(
    *(general.alive, general.action_rate, general.torque, general.foot_slide),
    *(tracking.pose, tracking.velocity, tracking.end_effectors, tracking.root),
    *(tracking.center_of_mass, tracking.joint_positions, tracker.world_positions),
    *(tracker.planted_feet, heading.heading, getup.rise_or_heading, getup.steady_rise),
    *(target.target_distance, target.target_pace, target.target_hurry),
    *(strike.strike, strike.strike_approach),
    *(dribble.ball_chase, dribble.ball_distance, dribble.ball_pace, dribble.ball_delivery),
    *(dribble.on_course, general.joint_limits, robot.anchor_rotation, robot.end_effector_lifts),
    *(joystick.stick_speed, joystick.stick_turn, task.task_reward),
) | {"pace": pace.Pace, "limb_overlap": general.LimbOverlap}
TERMINATIONS = _named(
    *(general.fall, tracking.root_turned, tracking.strayed, tracking.clip_end),
    *(tracker.lost, tracker.wrong_height, robot.anchor_turned, terrain.off_terrain),
    *(getup.fall_when_up, target.too_far, strike.bumped, strike.struck),
    *(dribble.ball_lost, dribble.delivered, steering.stays_down),
    *(task.task_failed, task.task_succeeded),
) | {"off_style": style.OffStyle}
EVENTS = _named(general.push, general.sprawl, rematch.rematch) | {
    "latency": disturbances.Latency,
    "friction": disturbances.Friction,
    "mass": disturbances.Mass,
    "center_of_mass": disturbances.CenterOfMass,
    "motors": disturbances.Motors,
    "gains": disturbances.Gains,
}
