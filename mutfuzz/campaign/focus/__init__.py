"""A campaign about a user's own work: a change against `--base`, or a `--pass` of theirs.

It spends its time on reaching that code, and reports only the failures that go away without it.
"""
