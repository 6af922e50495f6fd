"""The wrapper around Numba, vector arithmetic and random variates."""
