"""What the kit can explain."""
