"""Small helpers that know nothing of the product: time, distance, arrays and the console."""
