"""Telling how a target was observed from what was observed, for arrays and images alike."""
