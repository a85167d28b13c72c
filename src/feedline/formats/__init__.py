"""Annotation and text files as datasets: one module for each format, and the steps that they share."""
