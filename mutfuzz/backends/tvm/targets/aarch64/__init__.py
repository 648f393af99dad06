"""TVM on 64-bit Arm processors. `replay` loads this file without mutfuzz."""

# What `--target aarch64` compiles for.
SPEC = {"kind": "llvm", "mtriple": "aarch64-linux-gnu", "mcpu": "cortex-a72", "mattr": ["+neon"]}
