"""From a plan to pixels."""
