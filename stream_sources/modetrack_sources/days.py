"""The length of a day in Unix time, which has no leap seconds."""

DAY_S = 86400
