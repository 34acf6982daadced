"""Trained models and their folders."""
