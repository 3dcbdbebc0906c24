"""The words that name a check on the results page."""

from itertools import permutations

from attestd.core.labels import label_of


def test_a_label_reads_as_a_sentence_in_whatever_order_the_spec_was_written():
    spec = {"check": "arg_predicate", "tool": "pay", "arg": "cents", "op": "lte", "value": 100}
    labels = {label_of("trace", dict(order)) for order in permutations(spec.items())}
    assert labels == {'arg_predicate "pay" cents lte 100'}
