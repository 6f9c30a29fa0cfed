"""What a fit learns about text, and the similarities that follow."""
