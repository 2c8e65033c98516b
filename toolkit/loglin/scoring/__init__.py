"""Word error rates, sweeps and reports."""
