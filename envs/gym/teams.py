"""Which players of a PettingZoo game each agent controls."""

import re
from typing import Any

from handspring.base.errors import InputError

MAX_PLAYERS = 1024
Teams = dict[str, list[int]]
"""By each agent's name, the places of its players in the game's `possible_agents`."""


def is_game(env: object) -> bool:
    return hasattr(env, "possible_agents")


def form_teams(game: Any, count: int, name: str) -> Teams:
    """For `count` agents: one team of everyone, a team for each player, or one for each role.

    A player's role is its name without the number at its end.
    """
    players = [re.sub(r"[^\w-]", "_", str(player)) for player in game.possible_agents]
    if not 0 < len(players) <= MAX_PLAYERS:
        raise InputError(f"--env {name}: possible_agents must list 1 to {MAX_PLAYERS} players.")
    roles = [re.sub(r"(?<=.)[_-]?\d+$", "", player) for player in players]
    for labels in (["players"] * len(players), roles, players):
        teams = {label: [i for i, own in enumerate(labels) if own == label] for label in labels}
        if len(teams) == count:
            return teams
    by_role = f"one for each role ({', '.join(dict.fromkeys(roles))}), "
    raise InputError(
        f"--agent_files: {count} files do not fit the players of {name}. Give one file for all to "
        f"share, {by_role * (1 < len(set(roles)) < len(players))}or one for each player "
        f"({', '.join(players)[:200]})."
    )


def shared_spaces(game: Any, places: list[int], name: str) -> tuple[Any, Any]:
    """The observation space and the action space that a team's players all have."""
    first, *others = (game.possible_agents[place] for place in places)
    own = game.observation_space(first), game.action_space(first)
    for other in others:
        if (game.observation_space(other), game.action_space(other)) != own:
            raise InputError(
                f"--env {name}: {first} and {other} observe or act in different spaces, so they "
                "cannot share weights. Give --agent_files one file for each player."
            )
    return own
