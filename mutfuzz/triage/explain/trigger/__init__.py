"""The trigger of a new finding: the conditions without which its test succeeds."""
