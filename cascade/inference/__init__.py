"""Sliding-window search, scoring and post-processing; start with `model_detector`. Never imports training."""
