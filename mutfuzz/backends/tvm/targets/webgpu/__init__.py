"""TVM's WGSL, run through wgpu."""
