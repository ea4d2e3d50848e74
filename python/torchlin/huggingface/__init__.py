"""``optimize``, and all that depends on the internals of transformers.

``patching``  copies a model, and puts a ``CompiledMethod`` in the place of each ``forward``
``methods``   sorts the calls of a method by kind, and notices when the model has changed
``calls``     takes a call apart into its tensors and all the rest, which is its kind
``programs``  the compiled forms of one kind of call, from memory, from disk or from an export
``tracing``   the module that is exported, and the sizes that it is exported for
``caches``    a ``DynamicCache`` whose keys and values are a session's state
``copies``    copies of a module that share the memory of its weights
``identity``  all that decides what a model computes: its digest, and a quick test for changes
"""
