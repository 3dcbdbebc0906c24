"""The filters of a run's page and of the API's list of results, as a query spells them."""

from collections.abc import Mapping

from attestd.results.archive import Filters
from attestd.results.status import Refused

FILTERS = ("text", "name", "status", "assertion", "reviewed", "change")
_ANSWERS = {"yes": True, "true": True, "no": False, "false": False}


def filters_of(asked: Mapping[str, str]) -> Filters:
    if (reviewed := asked.get("reviewed")) not in (None, *_ANSWERS):
        raise Refused("reviewed is yes or no")
    name, assertion, text = (asked.get(each, "") for each in ("name", "assertion", "text"))
    status, change, test_id = (asked.get(each) for each in ("status", "change", "test_id"))
    return Filters(status, name, assertion, _ANSWERS.get(reviewed or ""), text, change, test_id)
