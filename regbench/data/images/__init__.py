"""Image files: finding them, decoding them and keeping them decoded."""
