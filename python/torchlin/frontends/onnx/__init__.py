"""From ONNX files to the Torch dialect."""
