"""A whole target outside mutfuzz: a pretended accelerator whose code generator writes `sin` for `tanh`."""
