"""The statsmodels subclasses that users hold."""
