"""What runs in the project's interpreter, which has none of the kit's libraries."""
