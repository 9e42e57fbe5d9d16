"""Choosing among the takes of a file, which are its separate animations."""

from collections.abc import Sequence

from handspring.base.errors import InputError

_MOST_LISTED = 40


def choose_take(
    source: str, takes: Sequence[tuple[str, float]], wanted: str | None
) -> tuple[int | None, list[str]]:
    """The index of one of `takes`, which are names and seconds, and what to warn of.

    `wanted` is a name, or a number from 1. Without it, the longest take is chosen.
    """
    titles = [f"{n}: {name[:60]} ({seconds:.2f} s)" for n, (name, seconds) in enumerate(takes, 1)]
    listing = ", ".join(titles[:_MOST_LISTED]) + ", ..." * (len(takes) > _MOST_LISTED)
    if wanted is None:
        longest = max(range(len(takes)), key=lambda index: takes[index][1], default=None)
        if longest is None or len(takes) == 1:
            return longest, []
        notice = f"has {len(takes)} takes, and number {longest + 1}, the longest, is used."
        return longest, [f"{notice} Choose another with --take NAME or NUMBER. They are {listing}."]
    names = [name for name, _ in takes]
    numbers = [str(number) for number in range(1, len(takes) + 1)]
    for labels, word in (
        (names, wanted),
        ([n.lower() for n in names], wanted.lower()),
        (numbers, wanted),
    ):
        if word in labels:
            return labels.index(word), []
    raise InputError(f"{source}: has no take {wanted[:60]}. Its takes are {listing or 'none'}.")
