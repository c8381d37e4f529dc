"""OpenFOAM: its installation, case folders, and the bridge to a live solver."""
