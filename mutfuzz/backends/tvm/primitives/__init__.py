"""Schedule primitives: recording them, drawing them at random, and finding the one that makes loops wrong."""
