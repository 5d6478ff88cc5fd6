"""Views of the result documents."""
