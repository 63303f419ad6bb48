"""Likelihoods and the Newton solver: arrays in, arrays out."""
