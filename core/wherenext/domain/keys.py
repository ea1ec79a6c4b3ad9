"""What each key of the store starts with."""

CHECK_INS_PREFIX = b"c:"  # + user hash: StoredWindow
QUERIES_PREFIX = b"q:"  # + user hash: StoredWindow
INTERACTIONS_PREFIX = b"i:"  # + user hash: StoredWindow
# The braces keep the catalogue in one slot of a Valkey Cluster.
PLACE_PREFIX = b"{catalogue}p:"  # + place id: StoredPlace
PHRASE_PREFIX = b"{catalogue}q:"  # + text hash: StoredPhrase
WEATHER_PREFIX = b"{catalogue}w:"  # + cell:day: StoredWeather
CHECKPOINT_KEY = b"checkpoint"  # in a cluster, after a tag: StoredCheckpoint
ROSTER_PREFIX = b"r:"  # + two bytes of another key's hash: StoredRoster
REPAIRS_KEY = b"repairs"  # StoredRepairs
