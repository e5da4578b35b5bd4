"""Label acquisition: frame sampling, a teacher model and the labelling page."""
