"""Running recipes on Ray. Workers compute; every request still passes through the driver's limits and archive."""
