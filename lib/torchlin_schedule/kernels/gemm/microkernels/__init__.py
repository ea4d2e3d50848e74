"""The microkernels: a record for each instruction and element type."""
