"""TVM on CUDA."""
