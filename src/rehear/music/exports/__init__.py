"""Read a person's own Spotify, Last.fm, ListenBrainz or Subsonic export.

Each reader declares the few fields that it needs, so addresses, devices and user names never become values here.
"""

from rehear.music.exports.history import History, read_exports

__all__ = ["History", "read_exports"]
