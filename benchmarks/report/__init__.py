"""Results as tables, as a chart, in the docs, and beside other results."""
