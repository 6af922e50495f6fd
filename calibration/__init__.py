"""Simulation-based calibration (Talts et al. 2018): `python -m calibration`."""
