"""From portable Linalg to a ``.vmfb``, and the cache of the results."""
