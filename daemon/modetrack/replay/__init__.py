"""From recorded samples to a folder of results, for the command line and for `analyse`."""
