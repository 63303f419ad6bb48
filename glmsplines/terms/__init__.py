"""Spline and polynomial terms: their knots, bases and patsy transforms."""
