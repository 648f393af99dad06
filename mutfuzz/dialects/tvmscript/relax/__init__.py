"""Relax functions: graphs of operators on whole tensors."""
