"""Loading of saved detectors, and ONNX models."""
