"""A whole system on one machine: `demo`, `serve` and `up`."""
