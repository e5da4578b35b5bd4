"""Types and utilities that all packages share: detections, boxes, data sets and errors."""
