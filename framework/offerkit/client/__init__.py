"""`offerkit.Client`, through which programs and the commands call a server."""
