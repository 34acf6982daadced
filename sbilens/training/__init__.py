"""One trainer for every network and estimator."""
