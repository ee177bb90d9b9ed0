"""The core on a Liberty library: mapping, timing and energy."""
