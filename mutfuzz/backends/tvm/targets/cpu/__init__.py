"""TVM on a CPU, through LLVM."""
