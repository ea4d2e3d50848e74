"""Plans what runs once, when a model loads: the folding and packing of an archive's weights."""
