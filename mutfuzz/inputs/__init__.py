"""Users' files: models, data sets and `crash.pt`."""
