"""The `offerkit` command. Heavy packages are imported inside commands, so help is quick."""
