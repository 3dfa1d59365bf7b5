"""Tables as people save them: from a file to cells, to typed columns, to the numbers that a model takes."""
