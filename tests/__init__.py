"""A regular package, since spafe installs one named `tests` that would otherwise win."""
