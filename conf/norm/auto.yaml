# none for model=tabular, and batch for the others.
