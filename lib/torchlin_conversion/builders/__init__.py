"""Functions from tensors to tensors that emit Linalg. They know nothing of aten or ONNX."""
