"""Finding files, and turning their bytes into code and back."""
