"""Every assertion type, and the class that reads its spec."""

from collections.abc import Mapping

from attestd.checks import call_arguments, call_order, content, effect, steps, timing, tree
from attestd.checks.base import Spec
from attestd.checks.constraint import Constraint
from attestd.checks.plugin import PluginSpec
from attestd.checks.schema import SchemaCheck
from attestd.scoring.specs import EmbeddingSpec, JudgeSpec

# A type has one class, or one for each value of its spec's `check`.
SPECS: Mapping[str, type[Spec] | Mapping[str, type[Spec]]] = {
    "schema": SchemaCheck,
    "constraint": Constraint,
    "trace": steps.CHECKS | call_order.CHECKS | call_arguments.CHECKS,
    "trace_tree": tree.CHECKS | timing.CHECKS,
    "effect": effect.CHECKS,
    "content": content.CHECKS,
    "plugin": PluginSpec,
    "embedding": EmbeddingSpec,
    "llm_judge": JudgeSpec,
}
