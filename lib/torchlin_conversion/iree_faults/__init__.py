"""Guards against faults in IREE. ``docs/iree-faults.md`` lists them."""
