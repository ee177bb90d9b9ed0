"""`keelnet experiment`: the grids of the two papers, their tables and their figures."""
