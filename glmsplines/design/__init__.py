"""From a formula and data to the rows used, the design matrix and its meaning."""
