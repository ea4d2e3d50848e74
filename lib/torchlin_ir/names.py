"""What a scheduled module and those who run it agree on. Stored files depend on these."""

#: A second version of an ONNX model's ``main``, in which sizes that share a name may differ.
GENERAL_FUNCTION = "torchlin_any_sizes"
#: How the message starts with which ``main`` refuses such sizes.
NAME_CONTRADICTED = "the inputs disagree on the size"
#: Stands for the place in the model of an op that has no location.
UNKNOWN_PLACE = "unknown place"
#: The attribute in which a function keeps the type that it had in Linalg.
TENSOR_TYPE = "torchlin.function_type"
#: On an imported module: some of its weights are from other files than the model's.
EXTERNAL_DATA = "torch.onnx_meta.external_data"
#: On an argument: a result of the call before feeds it, so small writes to it should stay small.
STATE = "torchlin.state"
#: On a result: the number of an argument that the caller gives up. The writes that lead from that
#: argument to this result may happen in its memory.
IN_PLACE = "torchlin.in_place"
#: A call that fails with this message, and the number of an argument, wants that one to be longer.
NO_ROOM = "torchlin: no room in state "
#: On a module whose weights are in an archive: what an archive must agree with, as JSON.
WEIGHT_NOTES = "torchlin.weight_notes"
