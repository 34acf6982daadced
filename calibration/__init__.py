"""Ranks, tests, scores and plots of posterior draws against the truth, on plain arrays.

Throughout, `samples` is (N, S, D): S draws of D parameters for each of N observations.
`truth` is (N, D) and `prior_samples` (M, D).
"""
