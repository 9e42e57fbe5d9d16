"""What training and evaluation share, where several agents play one game."""

from functools import partial

from handspring.agents.policy import Policy, explore
from handspring.envs.gym.team_env import Partner


def as_partner(policy: Policy, exploring: bool) -> Partner:
    if exploring:
        return Partner(policy.initial_state, partial(explore, policy))
    return Partner(policy.initial_state, lambda seen, state, rng: policy.step(seen, state))


def joined_reports(reports: dict[str, dict[str, float]]) -> dict[str, float]:
    """Each agent's figures as `NAME/KEY`, after the agents' mean return and success rate."""
    means = {
        key: sum(report[key] for report in reports.values()) / len(reports)
        for key in ("train_return", "return_mean", "success_rate")
        if reports and all(key in report for report in reports.values())
    }
    return means | {f"{team}/{k}": v for team, report in reports.items() for k, v in report.items()}
