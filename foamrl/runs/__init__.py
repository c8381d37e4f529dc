"""The run folder: its records, the results that are read from them, and migrations."""
