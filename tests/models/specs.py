from itertools import count

_unique = count()


def judge(**members):
    """Unless it is given criteria, each is a question that no cache has seen."""
    return "llm_judge", {"target": "output.message", "criteria": f"Rule {next(_unique)}.", **members}


def similar(reference, **members):
    return "embedding", {"target": "output.message", "reference": reference, **members}
