"""Episode files, excitation signals, and the import of recorded data."""
