"""Rules for PyTorch's ops, a file a family. The registry imports every file here."""
