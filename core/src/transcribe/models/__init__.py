"""Model families, and how their files are found, converted and loaded."""
