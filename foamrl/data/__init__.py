"""Episode files and excitation signals."""
