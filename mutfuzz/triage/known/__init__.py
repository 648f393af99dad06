"""Recognizing known defects in a graph, and taking them out of it so that they hide nothing."""
