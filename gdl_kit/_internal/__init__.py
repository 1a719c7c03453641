"""What several of the kit's packages share. Nothing here is public."""
