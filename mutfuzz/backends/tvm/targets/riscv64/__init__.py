"""TVM on 64-bit RISC-V processors. `replay` loads this file without mutfuzz."""

# What `--target riscv64` compiles for.
SCALAR = ["+64bit", "+m", "+a", "+f", "+d", "+c"]
SPEC = {
    "kind": "llvm",
    "mtriple": "riscv64-linux-gnu",
    "mcpu": "generic-rv64",
    "mabi": "lp64d",
    "mattr": [*SCALAR, "+v"],
}
