"""The built-in plugins, in families. A family's directory holds its kinds, its index and its plugins."""
