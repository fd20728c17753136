"""Set modal tables side by side: to compare two, or to merge those of roving sensors."""
