"""Export a trained policy to formats that run without this package."""
