"""Scores stack walkers against stacks whose true frames are known. See docs/accuracy.md."""
