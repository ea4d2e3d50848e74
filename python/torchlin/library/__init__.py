"""Shared libraries: a model's code and weights, with a host of the ABI that needs only libc."""

import re

#: How the name of a library's file ends.
SUFFIX = re.compile(r"(?<=.)\.so(\.\d+)*$")
