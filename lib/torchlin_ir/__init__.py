"""What the conversion and the schedule share: element types, sizes, scalars and constants."""
