"""Measures a judge against people's labels, for `attestd calibrate`."""
