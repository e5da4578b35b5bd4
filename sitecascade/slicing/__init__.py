"""Detection on tiles, around any detector."""
