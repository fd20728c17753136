"""The figures of results over time, in the order in which they are stored and plotted."""

# A summary row is its key (a mode or a channel), these columns, then the mean of each value.
# The lowest and the highest are those of the first value.
SUMMARY = ("count", "first_s", "last_s", "lowest", "highest")
TRACK_VALUES = ("frequency_hz", "frequency_std_hz", "damping_ratio", "compensated_hz")
ERROR_VALUES = ("relative_error", "rmse", "expected_error", "novelty")

# Of each mode in a stretch of the trend.
VALUES = ("frequency_hz", "frequency_std_hz", "damping_ratio", "compensated_hz", "amplitude")
LIMITS = ("baseline_hz", "limit_ratio")
