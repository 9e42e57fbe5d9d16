"""Choosing among the skeletons of a file, and among its takes, which are its animations."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from handspring.base.errors import InputError
from handspring.motion.formats.source_motion import Performer, SourceMotion

_MOST_LISTED = 40


def choose_take(
    source: str,
    takes: Sequence[tuple[str, float]],
    wanted: str | None,
    among: Collection[int] | None = None,
) -> tuple[int | None, list[str]]:
    """The index of one of `takes`, which are names and seconds, and what to warn of.

    `wanted` is a name, or a number from 1. Without it, the longest take is chosen, of those whose
    indices are `among`.
    """
    listing = _listing([f"{name[:60]} ({seconds:.2f} s)" for name, seconds in takes])
    if wanted is not None:
        return _find(source, "take", [name for name, _ in takes], wanted, listing), []
    among = range(len(takes)) if among is None else among
    longest = max(among, key=lambda index: takes[index][1], default=None)
    if longest is None or len(among) == 1:
        return longest, []
    notice = f"has {len(takes)} takes, and number {longest + 1}, the longest, is used."
    return longest, [f"{notice} Choose another with --take NAME or NUMBER. They are {listing}."]


def one_of(performers: Sequence[Performer], index: int) -> SourceMotion:
    """The motion that a reader returns for a file with these skeletons."""
    motion = performers[index].read()
    if len(performers) == 1:
        return motion
    notice = (
        f"has {len(performers)} skeletons, and number {index + 1} is used. Choose another with "
        f"--skeleton NAME or NUMBER. They are {_listing([each.name[:60] for each in performers])}."
    )
    return replace(motion, warnings=(*motion.warnings, notice), performers=tuple(performers))


def choose_skeleton(motion: SourceMotion, wanted: str | None) -> SourceMotion:
    """The motion of another skeleton of the same file. `wanted` is a name, or a number from 1."""
    if wanted is None:
        return motion
    performers = motion.performers or (Performer(motion.names[0], lambda: motion),)
    names = [performer.name for performer in performers]
    listing = _listing([name[:60] for name in names])
    return performers[_find(motion.source, "skeleton", names, wanted, listing)].read()


def _find(source: str, kind: str, names: list[str], wanted: str, listing: str) -> int:
    numbers = [str(number) for number in range(1, len(names) + 1)]
    lower = [name.lower() for name in names]
    for labels, word in ((names, wanted), (lower, wanted.lower()), (numbers, wanted)):
        if word in labels:
            return labels.index(word)
    raise InputError(f"{source}: has no {kind} {wanted[:60]}. Its {kind}s are {listing or 'none'}.")


def _listing(titles: list[str]) -> str:
    shown = (f"{number}: {title}" for number, title in enumerate(titles[:_MOST_LISTED], start=1))
    return ", ".join(shown) + ", ..." * (len(titles) > _MOST_LISTED)
