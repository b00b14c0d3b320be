"""The paths that pickles from 0.3 name."""
