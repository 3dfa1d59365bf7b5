"""From run folders to answers: statistics, tables, plots and the page. Nothing here imports torch."""
