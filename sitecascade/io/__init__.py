"""Video, images, labels and results on disk."""
