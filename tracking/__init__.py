"""Motion regions, the Kalman filter and the life cycle of tracks."""

if __name__ != "sitecascade.tracking":  # a second name would poison the cache of compiled kernels
    raise ImportError("import this package as sitecascade.tracking")
