"""Training a chain: its network, then the fusion of that network with the fit."""
