"""Users' patterns over several ops: their language, matching, and MLIR's greedy rewriter."""
