"""Boosting, calibration, sampling, scanning and the model file."""

if __name__ != "sitecascade.cascade":  # a second name would poison the cache of compiled kernels
    raise ImportError("import this package as sitecascade.cascade")
