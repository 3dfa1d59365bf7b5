"""Commands that train many runs. A study proposes runs and reads their results, and is resumed by running it again."""
