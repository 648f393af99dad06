"""Measuring where a reduced failure comes from, and what it takes to show."""
