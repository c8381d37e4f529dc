"""Each command as a function. Those that need torch or matplotlib import them when called."""
