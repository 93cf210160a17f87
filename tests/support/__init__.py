"""What the tests and the benchmarks share: the scratch machine, builders and fake agents."""
