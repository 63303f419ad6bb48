"""Tests, estimates, intervals, resampling and diagnostics, for any fit."""
