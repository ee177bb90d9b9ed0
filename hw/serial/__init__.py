"""The engine and the front end for a chip too small for their pipelines: one thing at a time."""
