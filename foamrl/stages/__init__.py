"""The stages: each makes a record from records and settings."""
