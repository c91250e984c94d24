def hours_on_nodes(status):
    """What a run's attempts, which must all have ended, come to by their own times."""
    attempts = (attempt for each in status["executors"] for attempt in each["attempts"])
    return sum(each["end"] - each["start"] for each in attempts) / 3600
