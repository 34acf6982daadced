"""Measuring how a target survey's images differ from the source's, and imitating that."""
