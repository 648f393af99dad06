"""Plumbing that knows nothing of models or compilers: errors, logging, files, units and builds."""
