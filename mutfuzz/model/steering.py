"""What a campaign knows about schedule primitives, so that it does not draw a known failure again and again."""

from dataclasses import dataclass

RIGHT_LOOPS = "right loops"  # the feature of a steered schedule that gives the right result when it is interpreted


@dataclass(frozen=True)
class Steering:
    wrong: frozenset[str] = frozenset()  # each is taken out of a schedule in which it makes the loops wrong
    fatal: frozenset[str] = frozenset()  # each can kill the process, and is drawn seldom
