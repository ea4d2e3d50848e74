"""The machine, the installation, files and settings."""
