"""The fast Fourier transform, with a signal in each lane."""
