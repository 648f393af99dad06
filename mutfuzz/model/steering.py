"""What a campaign knows about schedule primitives, so that it does not draw a known failure again and again."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Steering:
    wrong: frozenset[str] = frozenset()  # each is taken out of a schedule in which it makes the loops wrong
    fatal: frozenset[str] = frozenset()  # each can kill the process, and is drawn seldom
    tries: int = 2  # schedules that are interpreted for each one that is compiled
