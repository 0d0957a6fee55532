"""Speed, memory and accuracy measurements. Run each from the checkout, as `python -m benchmarks.NAME`."""
