"""The formats of acquisition systems, each through its maker's or its users' library."""
