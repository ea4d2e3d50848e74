"""Flash attention: kernels that never store more than a block of the scores."""
