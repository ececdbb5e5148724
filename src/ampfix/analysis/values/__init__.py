"""Where values come from and where they go. These modules depend on each other in cycles."""
