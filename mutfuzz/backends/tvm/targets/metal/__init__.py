"""TVM's Metal source. It is generated, and nothing here compiles or runs it."""
