"""Camera motion estimation and compensation."""
