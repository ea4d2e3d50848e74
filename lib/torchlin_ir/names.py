"""What a scheduled module and those who run it agree on. Stored files depend on these."""

#: The function that gives the control block, whose first word stops a call once it is set.
CONTROL_FUNCTION = "torchlin_control"
#: The message with which such a call fails.
INTERRUPTED = "torchlin: the call was interrupted"
#: The attribute in which a function keeps the type that it had in Linalg.
TENSOR_TYPE = "torchlin.function_type"
#: On an imported module: some of its weights are from other files than the model's.
EXTERNAL_DATA = "torch.onnx_meta.external_data"
