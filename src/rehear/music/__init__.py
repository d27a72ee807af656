"""Music recommendation, from a listening history to a playlist. The core of rehear never imports it."""
