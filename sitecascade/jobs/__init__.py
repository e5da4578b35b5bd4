"""Batches of videos and images, locally or on Dask."""
