"""The tile language, in which all machine code of the schedule is written: see docs/kernels.md."""
