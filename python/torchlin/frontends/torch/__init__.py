"""From PyTorch programs to the Torch dialect."""
