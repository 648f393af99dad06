"""TVM's OpenCL C, run through pyopencl."""
