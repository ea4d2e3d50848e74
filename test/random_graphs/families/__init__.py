"""Each function here adds a few nodes to a graph, and gives the values that later ops may use."""
