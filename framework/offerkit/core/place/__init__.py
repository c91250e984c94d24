"""Finding places for an ask or a gang, without launching anything."""
