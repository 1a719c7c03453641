"""What the stored step profiles and results share: file names, and checks on reading."""
