"""Plain programs to time and check the product against. They share no code with it."""
