"""feedline beside other loaders, on the same bytes. Run the modules from the repository's root."""
