"""Image channels, their integral images and the features read from them."""

if __name__ != "sitecascade.features":  # a second name would poison the cache of compiled kernels
    raise ImportError("import this package as sitecascade.features")
