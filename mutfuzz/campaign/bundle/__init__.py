"""Bundles: compile here, run on a machine that has only Python, numpy and a driver, and judge the results here."""

VERSION = 2  # of `bundle.json`. Version 1 carried no runtime and nothing about the emulator.
