from prometheus_client.parser import text_string_to_metric_families


def samples(text, name):
    """A metric's values, by the value of its one label or else by a tuple of them."""
    families = text_string_to_metric_families(text)
    found = (sample for family in families for sample in family.samples if sample.name == name)
    values = {tuple(sample.labels.values()): sample.value for sample in found}
    return {key[0] if len(key) == 1 else key: value for key, value in values.items()}
